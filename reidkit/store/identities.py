"""The table that groups tracks into anonymous identities."""

from collections.abc import Iterable, Mapping

import numpy as np

from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array
from reidkit.store.rows import TrackFilter
from reidkit.store.settings import State
from reidkit.store.sightings import build_conditions


class Identities(Tables):
    def get_all(self) -> dict[int, int]:
        """Each track's identity, by track id."""
        return dict(self._db.execute("SELECT track, identity FROM identities"))

    def get_by_track_ids(self, track_ids: Iterable[int]) -> dict[int, int]:
        query = f"SELECT track, identity FROM identities WHERE track {IN_JSON_ARRAY}"
        return dict(self._db.execute(query, (to_json_array(track_ids),)))

    def get_members(self, identity: int) -> list[int]:
        return self._fetch_column("SELECT track FROM identities WHERE identity = ?", identity)

    def get_confidences(self) -> dict[int, float]:
        """By identity, the linker's confidence, if it gave one. A merged identity has the lowest of its parts."""
        query = "SELECT identity, min(confidence) FROM identities WHERE confidence NOT NULL GROUP BY identity"
        return dict(self._db.execute(query))

    def has_moved_since(self, revision: int, track_ids: Iterable[int]) -> bool:
        query = f"SELECT 1 FROM identities WHERE revision > ? AND track {IN_JSON_ARRAY}"
        return bool(self._fetch_value(query, revision, to_json_array(track_ids)))

    def allocate_id(self) -> int:
        """Return an identity that has never been used."""
        state = State(self._db)
        identity = max(state.get("max_identity", 0), self._fetch_value("SELECT max(identity) FROM identities") or 0) + 1
        state.put("max_identity", identity)
        return identity

    def put(self, identities: Mapping[int, int], revision: int = 0) -> None:
        """Tracks that no longer exist are skipped. A track that changes its identity is marked with `revision`."""
        self._db.executemany(
            """INSERT INTO identities (track, identity) SELECT id, ?1 FROM tracks WHERE id = ?2
            ON CONFLICT (track) DO UPDATE SET identity = ?1, revision = ?3 WHERE identity != ?1""",
            [(identity, track_id, revision) for track_id, identity in identities.items()],
        )

    def put_confidences(self, confidences: Mapping[int, float | None]) -> None:
        """The keys are track ids."""
        query = "UPDATE identities SET confidence = ?2 WHERE track = ?1 AND confidence IS NOT ?2"
        self._db.executemany(query, confidences.items())

    def drop(self, track_ids: Iterable[int]) -> None:
        self._db.execute(f"DELETE FROM identities WHERE track {IN_JSON_ARRAY}", (to_json_array(track_ids),))

    def list_ranked(self, track_filter: TrackFilter | None = None) -> list[int]:
        """The identities, in descending order of the total duration of their tracks."""
        condition, values = build_conditions(track_filter)
        tracks = """SELECT identity, start_s, end_s, camera, epoch + start_s AS start_epoch
            FROM tracks t CROSS JOIN identities ON track = t.id LEFT JOIN sources s ON source = s.id"""
        # NumPy groups the concatenated columns several times faster than SQLite does.
        columns = "group_concat(identity), group_concat(CAST(1000 * (end_s - start_s) + 0.5 AS INTEGER))"
        row = self._db.execute(f"SELECT {columns} FROM ({tracks}) WHERE {condition}", values).fetchone()
        identities, durations_ms = (np.fromstring(text or "", int, sep=",") for text in row)
        present_identities = np.flatnonzero(np.bincount(identities))
        totals_ms = np.bincount(identities, durations_ms)[present_identities]
        return present_identities[np.argsort(-totals_ms, kind="stable")].tolist()
