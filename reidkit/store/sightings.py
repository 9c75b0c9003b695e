"""Reading tracks together with their names, identities and reviews."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from reidkit.gallery.layout import to_name_key
from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array
from reidkit.store.rows import Sighting, TrackFilter

# c is the track's confirmation, which overrides the matcher. r and o are the verdicts on the matcher's person and on
# its runner-up, which without c can only be rejections.
_SIGHTINGS = """
WITH sightings AS (
    SELECT s.name AS video, t.number AS track, t.start_s, t.end_s,
        CASE WHEN c.person NOT NULL THEN 'named' WHEN m.track IS NULL THEN 'unknown' WHEN r.track IS NULL THEN m.status
            WHEN m.runner_up NOT NULL AND o.track IS NULL THEN 'unsure' ELSE 'unknown' END AS status,
        CASE WHEN coalesce(c.track, m.track) NOT NULL THEN (SELECT name FROM people WHERE id = coalesce(c.person,
            CASE WHEN r.track IS NULL THEN m.person WHEN o.track IS NULL THEN m.runner_up END)) END AS person,
        CASE WHEN coalesce(c.person, m.person) IN (m.person, m.runner_up) THEN m.score ELSE 0.0 END AS score,
        CASE WHEN coalesce(c.person, m.person) IN (m.person, m.runner_up) THEN m.chance ELSE 1.0 END AS chance,
        CASE WHEN m.runner_up NOT NULL AND coalesce(c.track, r.track, o.track) IS NULL
            THEN (SELECT name FROM people WHERE id = m.runner_up) END AS runner_up,
        t.is_open, t.id, s.camera, i.identity, c.person NOT NULL AS confirmed, t.weight,
        s.epoch + t.start_s AS start_epoch
    FROM tracks t JOIN sources s ON s.id = t.source LEFT JOIN matches m ON m.track = t.id
    LEFT JOIN identities i ON i.track = t.id
    LEFT JOIN decision_tracks c ON c.track = t.id AND c.role = 'confirmed' AND c.superseded_by IS NULL
    LEFT JOIN decision_tracks r ON r.track = t.id AND +r.person = m.person AND r.superseded_by IS NULL
    LEFT JOIN decision_tracks o ON o.track = t.id AND +o.person = m.runner_up AND o.superseded_by IS NULL)
"""
_HAS_NAME = "id IN (SELECT track FROM matches UNION SELECT track FROM decision_tracks WHERE person NOT NULL)"
_REFERS_TO_PERSON = """id IN (SELECT track FROM matches WHERE person = ?1
    UNION SELECT track FROM matches WHERE runner_up = ?1 UNION SELECT track FROM decision_tracks WHERE person = ?1)"""
_LATEST = "ORDER BY id DESC LIMIT ?"


def _get_time_key(sighting: Sighting) -> tuple[float, str, float, int]:
    return sighting.start_epoch or math.inf, sighting.video, sighting.start_s, sighting.track


def build_conditions(track_filter: TrackFilter | None) -> tuple[str, list[Any]]:
    """Return an SQL condition on `camera`, `start_epoch`, `start_s` and `end_s`, and its parameters."""
    clauses, values, track_filter = ["1"], list[Any](), track_filter or TrackFilter()
    if track_filter.cameras:
        clauses.append(f"camera {IN_JSON_ARRAY}")
        values.append(to_json_array(track_filter.cameras))
    for limit, column, operator in ((track_filter.after, "end_s", ">="), (track_filter.before, "start_s", "<=")):
        if limit is not None:
            clauses.append(f"{column} {'+ start_epoch - start_s' if isinstance(limit, datetime) else ''} {operator} ?")
            values.append(limit.timestamp() if isinstance(limit, datetime) else limit)
    return " AND ".join(clauses), values


class SightingQueries(Tables):
    def list_named(self) -> list[Sighting]:
        """The named and the unsure tracks, ordered by person, video and time."""
        return list(self._select(f"{_HAS_NAME} AND status != 'unknown' ORDER BY person, video, start_s, track"))

    def list_latest_named(self, limit: int) -> list[Sighting]:
        """The most recently stored named tracks, newest first."""
        return list(self._select(f"{_HAS_NAME} AND status = 'named' {_LATEST}", limit))

    def iterate_all(self) -> Iterator[Sighting]:
        return self._select("1 ORDER BY video, track")

    def get_by_ids(self, track_ids: Iterable[int]) -> dict[int, Sighting]:
        return {sighting.id: sighting for sighting in self._select(f"id {IN_JSON_ARRAY}", to_json_array(track_ids))}

    def get(self, track_id: int) -> Sighting | None:
        return next(self._select("id = ?", track_id), None)

    def list_for_video(self, video: str, time_s: float | None = None) -> list[Sighting]:
        """All tracks of a source, or those that are in view at `time_s`."""
        in_view = "coalesce(?2 BETWEEN start_s - 0.05 AND end_s + 0.05, 1)"
        return list(self._select(f"video = ?1 AND {in_view} ORDER BY start_s, track", video, time_s))

    def list_overlapping(self, video: str, start_s: float, end_s: float) -> list[Sighting]:
        """The tracks of a source that are in view at any time from `start_s` to `end_s`."""
        return list(self._select("video = ? AND start_s <= ? AND end_s >= ?", video, end_s, start_s))

    def list_candidates(self, person: str) -> list[Sighting]:
        """The tracks that are named as `person`, or unsure for them."""
        return list(self._select(f"{_REFERS_TO_PERSON} AND ?2 IN (person, runner_up)", *self._find_person(person)))

    def list_for_person(self, person: str, track_filter: TrackFilter | None = None, limit: int = -1) -> list[Sighting]:
        """The tracks named as `person`, in order of time. With `limit`, only the most recently stored ones."""
        condition, values = build_conditions(track_filter)
        condition = f"{_REFERS_TO_PERSON} AND person = ?2 AND status = 'named' AND {condition} {_LATEST}"
        return sorted(self._select(condition, *self._find_person(person), *values, limit), key=_get_time_key)

    def list_for_identity(
        self, identity: int, track_filter: TrackFilter | None = None, limit: int = -1
    ) -> list[Sighting]:
        condition, values = build_conditions(track_filter)
        condition = f"id IN (SELECT track FROM identities WHERE identity = ?) AND {condition} {_LATEST}"
        return sorted(self._select(condition, identity, *values, limit), key=_get_time_key)

    def count_by_person(self, track_filter: TrackFilter | None = None) -> dict[str, int]:
        """The number of named tracks of each person who has any."""
        condition, values = build_conditions(track_filter)
        query = f"SELECT person, count(*) FROM sightings WHERE {_HAS_NAME} AND status = 'named' AND {condition}"
        return dict(self._db.execute(f"{_SIGHTINGS} {query} GROUP BY person", values))

    def list_unreviewed(self, track_filter: TrackFilter | None, person: str | None, status: str | None) -> list[int]:
        """The tracks whose names are neither confirmed nor rejected, best match first."""
        condition, values = build_conditions(track_filter)
        query = f"""SELECT id FROM sightings WHERE {_HAS_NAME} AND status != 'unknown' AND NOT confirmed
            AND (?1 IS NULL OR person = ?1) AND status = coalesce(?2, status) AND {condition} ORDER BY chance, id"""
        return self._fetch_column(f"{_SIGHTINGS} {query}", person, status, *values)

    def list_ids(self, track_filter: TrackFilter) -> list[int]:
        condition, values = build_conditions(track_filter)
        tracks = "SELECT t.*, camera, epoch + start_s AS start_epoch FROM sources s JOIN tracks t ON source = s.id"
        return self._fetch_column(f"SELECT id FROM ({tracks}) WHERE {condition}", *values)

    def _find_person(self, name: str) -> tuple[int | None, str | None]:
        query = "SELECT id, name FROM people WHERE name_key = ?"
        return self._db.execute(query, (to_name_key(name),)).fetchone() or (None, None)

    def _select(self, condition: str, *values: Any) -> Iterator[Sighting]:
        for row in self._db.execute(f"{_SIGHTINGS} SELECT * FROM sightings WHERE {condition}", values):
            yield Sighting(*row[:9], bool(row[9]), *row[10:13], bool(row[13]), *row[14:])  # type: ignore[call-arg]
