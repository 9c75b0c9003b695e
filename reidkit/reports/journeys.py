"""The tracks of one person across cameras."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from reidkit.reports.timeline import Timeline
from reidkit.store.rows import Sighting


@dataclass(frozen=True)
class Journey:
    identity: int | None
    person: str | None
    """A confirmed name, or else the most frequent name among its named tracks."""
    sightings: list[Sighting]
    """In chronological order."""
    seconds: float
    """The total time in view of at least one camera."""
    last: Sighting

    @classmethod
    def from_sightings(
        cls, sightings: Iterable[Sighting], timeline: Timeline, identity: int | None = None
    ) -> "Journey":
        ordered = sorted(sightings, key=timeline.get_span)
        votes: Counter[tuple[bool, str | None]] = Counter()
        for sighting in ordered:
            if sighting.status == "named":
                votes[sighting.confirmed, sighting.person] += 1
        person = max(votes, key=lambda key: (key[0], votes[key]), default=(False, None))[1]
        return cls(
            identity,
            person,
            ordered,
            timeline.compute_visible_seconds(ordered),
            max(ordered, key=lambda sighting: timeline.get_span(sighting)[1]),
        )

    @property
    def cameras(self) -> dict[str, list[Sighting]]:
        """The sightings by camera, in order of each camera's first sighting."""
        cameras = defaultdict(list)
        for sighting in self.sightings:
            cameras[sighting.camera].append(sighting)
        return cameras

    def select_best(self, count: int) -> list[Sighting]:
        """Return `count` representative tracks, starting with each camera's track of highest weight."""
        ranked = [
            sorted(camera_sightings, key=lambda sighting: -sighting.weight)[:count]
            for camera_sightings in self.cameras.values()
        ]
        order = sorted(
            (rank, -sighting.weight, sighting.id, sighting)
            for camera_sightings in ranked
            for rank, sighting in enumerate(camera_sightings)
        )
        return [sighting for *_, sighting in order[:count]]


def build_journeys(tracks: Iterable[Sighting], timeline: Timeline) -> list[Journey]:
    """Return one journey for each identity, sorted by id."""
    members = defaultdict(list)
    for sighting in tracks:
        if sighting.identity is not None:
            members[sighting.identity].append(sighting)
    return [Journey.from_sightings(members[identity], timeline, identity) for identity in sorted(members)]
