"""Grouping each identity's tracks into visits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from reidkit.errors import UsageError
from reidkit.reports.journeys import Journey, build_journeys
from reidkit.reports.pages import format_count
from reidkit.reports.timeline import Timeline
from reidkit.reports.visits.intervals import Interval, compute_max_overlap, merge_intervals
from reidkit.reports.visits.options import VisitOptions
from reidkit.reports.visits.periods import PeriodClock, count_by_period
from reidkit.reports.visits.results import Visit, VisitSummary
from reidkit.reports.visits.trajectories import (
    HEAT_MAP_SHAPE,
    PositionReader,
    SampledTrajectory,
    find_zone_intervals,
    list_route,
)
from reidkit.store.rows import Sighting, Source, TrackFilter
from reidkit.store.store import Store

FOOTAGE_MARGIN_S = 1.0
"""A visit is truncated if it starts or ends this close to the start or the end of the footage."""
MAX_FOOTAGE_GAP_S = 5.0
"""Recordings that are at most this far apart are continuous footage."""


def has_identities(store: Store) -> bool:
    return store.get_settings().keep_unknown or store.sources.any_keep_unknown()


def require_identities(store: Store) -> None:
    if not has_identities(store):
        raise UsageError(
            f"{store.directory}: keeps only enrolled people, so visitors cannot be counted; "
            "make the run with 'reidkit index' or with --keep-unknown"
        )


def summarize_visits(store: Store, options: VisitOptions, track_filter: TrackFilter | None = None) -> VisitSummary:
    """Count the visits that the tracks which pass `track_filter` make up."""
    with store.transaction(write=False):
        sources = store.sources.get_all()
        timeline = Timeline(sources.values())
        if track_filter in (None, TrackFilter()):
            sightings = list(store.sightings.iterate_all())
        else:
            sightings = list(store.sightings.get_by_ids(store.sightings.list_ids(track_filter)).values())
        builder = _VisitBuilder(store, sources, timeline, options)
        visits = [visit for journey in build_journeys(sightings, timeline) for visit in builder.build_visits(journey)]
        visits.sort(key=lambda visit: (visit.start_s, visit.identity))
        return VisitSummary(
            visits,
            *count_by_period(visits, builder.clock),
            min_visitors=_count_simultaneous_identities(sightings),
            unassigned_tracks=sum(sighting.identity is None for sighting in sightings),
            warnings=_list_warnings(store, sources.values(), timeline, options),
            options=options,
            heat_maps=dict(sorted(builder.heat_maps.items())),
        )


class _VisitBuilder:
    """Builds visits, and accumulates their heat maps."""

    def __init__(self, store: Store, sources: dict[str, Source], timeline: Timeline, options: VisitOptions) -> None:
        readable = [source for source in sources.values() if source.status != "failed"]
        self.clock = PeriodClock(readable, timeline)
        self.heat_maps = defaultdict(
            lambda: np.zeros(HEAT_MAP_SHAPE), {source.camera: np.zeros(HEAT_MAP_SHAPE) for source in readable}
        )
        self._timeline, self._options = timeline, options
        self._positions, self._confidences = (
            PositionReader(store, sources, timeline),
            store.identities.get_confidences(),
        )
        spans = [(start := timeline.get_offset(source.name), start + source.duration) for source in readable]
        is_live = store.get_settings().kind == "live"  # a live source's duration is updated only periodically
        self._footage_boundaries = np.ravel([] if is_live else merge_intervals(spans, MAX_FOOTAGE_GAP_S))

    def build_visits(self, journey: Journey) -> Iterator[Visit]:
        identity = journey.identity or 0
        for number, (span, sightings) in enumerate(self._split_at_gaps(journey.sightings), 1):
            trajectories = [
                (camera, SampledTrajectory(positions))
                for camera, positions in self._positions.iterate_trajectories(sightings)
            ]
            for camera, trajectory in trajectories:
                trajectory.add_to_heat_map(self.heat_maps[camera])
            zone_intervals = find_zone_intervals(trajectories, self._options.all_zones)
            is_at_boundary = (abs(np.subtract.outer(span, self._footage_boundaries)) <= FOOTAGE_MARGIN_S).any()
            yield Visit(
                identity,
                number,
                journey.person,
                start_s=round(span[0], 3),
                end_s=round(span[1], 3),
                start_time=self.clock.to_clock_time(span[0]),
                end_time=self.clock.to_clock_time(span[1]),
                seconds_in_view=round(self._timeline.compute_visible_seconds(sightings), 1),
                cameras=list(dict.fromkeys(sighting.camera for sighting in sightings)),
                zones={
                    name: round(sum((end - start for start, end in intervals), 0.0), 1)
                    for name, intervals in zone_intervals.items()
                },
                route=list_route(zone_intervals),
                is_truncated=bool(is_at_boundary) or any(sighting.open for sighting in sightings),
                confidence=self._confidences.get(identity),
            )

    def _split_at_gaps(self, sightings: Sequence[Sighting]) -> Iterator[tuple[Interval, Sequence[Sighting]]]:
        """Yield the time span and the tracks of each visit. `sightings` are sorted by start."""
        spans, first_index = list(map(self._timeline.get_span, sightings)), 0
        starts = np.array([start for start, _ in spans])
        for span in merge_intervals(spans, self._options.gap_s):
            end_index = int(starts.searchsorted(span[1], "right"))
            yield span, sightings[first_index:end_index]
            first_index = end_index


def _count_simultaneous_identities(sightings: Iterable[Sighting]) -> int:
    spans: dict[str, dict[int, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    for sighting in sightings:
        if sighting.identity is not None:
            spans[sighting.video][sighting.identity].append((sighting.start_s, sighting.end_s))
    counts = (
        compute_max_overlap(span for identity_spans in by_identity.values() for span in merge_intervals(identity_spans))
        for by_identity in spans.values()
    )
    return max(counts, default=0)


def _list_warnings(store: Store, sources: Collection[Source], timeline: Timeline, options: VisitOptions) -> list[str]:
    settings, warnings = store.get_settings(), []
    readable = [source for source in sources if source.status != "failed"]
    if not timeline.origin and len(readable) > 1:
        warnings.append(
            "Not every recording has a start time, so all cameras are assumed to start together, and each camera's "
            "files to follow one another without a break; --start-time sets the real times"
        )
    if unread_count := len(sources) - len(readable) + settings.unread[0]:
        warnings.append(f"The counts omit {format_count(unread_count, 'source')} that could not be read, or not yet")
    if settings.kind != "live" and (omitted_count := sum(not source.keep_unknown for source in readable)):
        warnings.append(f"The counts omit {format_count(omitted_count, 'recording')} made without --keep-unknown")
    if keyframe_s := max((source.read_options.get("keyframe_s", 0) for source in readable), default=0):
        warnings.append(f"The footage was skimmed, so a visit shorter than {keyframe_s:.1f} s may have been missed")
    cameras = {"", *(source.camera for source in sources)}
    warnings += [
        f"Zone {zone.name!r} is on the camera {zone.camera!r}, which the run no longer has"
        for zone in options.all_zones
        if zone.camera not in cameras
    ]
    return warnings


def describe_certainty(summary: VisitSummary) -> list[str]:
    """Return sentences on how far the number of visitors can be trusted."""
    sentences = []
    if summary.min_visitors > 1:
        sentences.append(f"At least {summary.min_visitors:,} people came: one camera showed that many at once")
    if uncertain_count := len(summary.uncertain_identities):
        sentences.append(
            f"Uncertain identities: {uncertain_count:,} of {summary.visitors:,}. "
            "Each may be two people, or the same person as another"
        )
    if summary.unassigned_tracks:
        sentences.append(
            f"Not counted: {format_count(summary.unassigned_tracks, 'track')} without an identity, "
            "such as glimpses and static objects"
        )
    sentences.append(
        "People are told apart by clothes and build: somebody who returns in other clothes counts as a new visitor, "
        "and people who are dressed alike may count as one"
    )
    return [f"{sentence}." for sentence in (*summary.warnings, *sentences)]
