"""The decision log. `runs.decisions` validates what is written to it."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array
from reidkit.store.rows import Source
from reidkit.store.settings import State

DecisionKind = Literal["confirm", "reject", "clear", "merge", "split", "cut", "drop", "rename", "erase", "undo"]
Role = Literal["confirmed", "rejected", "merged", "detached", "remaining", "affected"]
"""What a decision states about a track.

A split has a `detached` track and the `remaining` tracks of its identity, and a cut has those roles for its two parts.
`affected` is no constraint: it records a track that the decision changed, for undo and for the detection of stale
revisions.
"""

_IN_EFFECT = "superseded_by IS NULL AND role != 'affected'"


@dataclass(frozen=True)
class Decision:
    id: int
    """Also the revision that it created."""
    kind: DecisionKind
    time: float
    """In seconds since 1970."""
    person: str | None
    """The current name, or None if the decision concerns no person or the person has been erased."""
    identity: int | None
    """The identity that a merge, a split or a cut produced."""
    is_undone: bool
    previous_name: str | None
    """For a rename."""
    track_ids: list[int]
    at_s: float | None = None
    """For a cut or a dropped crop, its time in the recording."""


class DecisionLog(Tables):
    def get_revision(self) -> int:
        """A number that increases with every decision, and whenever the linker moves a track."""
        return State(self._db).get("revision", 0)

    def get_last_id(self) -> int:
        return self._fetch_value("SELECT max(id) FROM decisions") or 0

    def add(
        self,
        kind: DecisionKind,
        person_id: int | None = None,
        identity: int | None = None,
        epoch: float | None = None,
    ) -> int:
        decision_id = State(self._db).increment("revision")
        row = decision_id, kind, time.time() if epoch is None else epoch, person_id, identity
        self._db.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, NULL)", row)
        return decision_id

    def add_tracks(self, decision_id: int, role: Role, track_ids: Iterable[int], person_id: int | None = None) -> None:
        """Call this before the tracks' identities change, since it records them."""
        self._db.executemany(
            """INSERT OR IGNORE INTO decision_tracks
            VALUES (?1, ?2, ?3, ?4, (SELECT identity FROM identities WHERE track = ?2), NULL)""",
            [(decision_id, track_id, role, person_id) for track_id in track_ids],
        )

    def add_review(self, decision_id: int, track_id: int, verdict: Role, person_id: int) -> None:
        """It supersedes the earlier verdict on that person. A confirmation also supersedes any other one."""
        self._db.execute(
            """UPDATE decision_tracks SET superseded_by = ?1 WHERE track = ?2 AND superseded_by IS NULL
            AND (person = ?3 OR (role = 'confirmed' AND role = ?4))""",
            (decision_id, track_id, person_id, verdict),
        )
        self.add_tracks(decision_id, verdict, [track_id], person_id)

    def add_rename(self, decision_id: int, person_id: int, previous_name: str, gallery: Path | None) -> None:
        row = decision_id, person_id, previous_name, gallery and os.fsencode(gallery.absolute())
        self._db.execute("INSERT INTO renames VALUES (?, ?, ?, ?)", row)

    def get_rename_gallery(self, decision_id: int) -> Path | None:
        gallery = self._fetch_value("SELECT gallery FROM renames WHERE decision = ?", decision_id)
        return gallery and Path(os.fsdecode(gallery))

    def supersede_track(self, decision_id: int, track_id: int, person_id: int | None = None) -> list[int | None]:
        """Supersede a track's verdict on one person, or with None all of its rows.

        Return the identity that it had before each superseded decision, oldest first.
        """
        condition = f"track = ?1 AND {_IN_EFFECT} AND (?2 IS NULL OR person = ?2)"
        query = f"SELECT previous_identity FROM decision_tracks WHERE {condition} ORDER BY decision"
        previous_identities = self._fetch_column(query, track_id, person_id)
        update = f"UPDATE decision_tracks SET superseded_by = ?3 WHERE {condition}"
        self._db.execute(update, (track_id, person_id, decision_id))
        return previous_identities

    def supersede_merges(self, decision_id: int, track_id: int) -> None:
        """Remove a track from its merges, which stay in effect for their other tracks."""
        query = f"UPDATE decision_tracks SET superseded_by = ? WHERE track = ? AND role = 'merged' AND {_IN_EFFECT}"
        self._db.execute(query, (decision_id, track_id))

    def supersede_splits(self, decision_id: int, track_ids: Iterable[int]) -> None:
        """Supersede the separation of any two of `track_ids`."""
        id_array = to_json_array(track_ids)
        splits = f"SELECT decision FROM decision_tracks WHERE role = 'detached' AND track {IN_JSON_ARRAY}"
        self._db.execute(
            f"""UPDATE decision_tracks SET superseded_by = ?
            WHERE role = 'remaining' AND {_IN_EFFECT} AND track {IN_JSON_ARRAY} AND decision IN ({splits})""",
            (decision_id, id_array, id_array),
        )

    def revert(self, decision_id: int, undo_id: int) -> None:
        """Withdraw a decision's rows, and restore those that it superseded."""
        self._db.execute("UPDATE decision_tracks SET superseded_by = NULL WHERE superseded_by = ?", (decision_id,))
        self._db.execute("UPDATE decision_tracks SET superseded_by = ? WHERE decision = ?", (undo_id, decision_id))
        self._db.execute("UPDATE decisions SET undone_by = ? WHERE id = ?", (undo_id, decision_id))

    def get(self, decision_id: int) -> Decision | None:
        return next(iter(self._select("d.id = ?", decision_id)), None)

    def list_recent(self, limit: int = -1) -> list[Decision]:
        """Newest first."""
        return self._select("1 ORDER BY d.id DESC LIMIT ?", limit)

    def find_last_reversible(self) -> Decision | None:
        condition = "kind NOT IN ('erase', 'undo') AND undone_by IS NULL ORDER BY d.id DESC LIMIT 1"
        return next(iter(self._select(condition)), None)

    def list_since(self, revision: int, track_ids: Iterable[int]) -> list[Decision]:
        """The decisions after `revision` that changed any of `track_ids`, newest first."""
        ids = f"SELECT decision FROM decision_tracks WHERE role != 'remaining' AND track {IN_JSON_ARRAY}"
        return self._select(f"d.id > ? AND d.id IN ({ids}) ORDER BY d.id DESC", revision, to_json_array(track_ids))

    def has_name_changed_since(self, revision: int, person_id: int | None) -> bool:
        """Whether the person was renamed after `revision`. With None, whether any name was renamed or erased."""
        if person_id:
            query = "SELECT 1 FROM decisions WHERE id > ? AND kind IN ('rename', 'undo') AND person = ?"
            return bool(self._fetch_value(query, revision, person_id))
        query = """SELECT 1 FROM decisions WHERE id > ?
            AND (kind IN ('rename', 'erase') OR id IN (SELECT undone_by FROM decisions WHERE kind = 'rename'))"""
        return bool(self._fetch_value(query, revision))

    def has_later_rename(self, decision_id: int) -> bool:
        """Whether a later rename of the same person is in effect."""
        query = """SELECT 1 FROM decisions WHERE id > ?1 AND kind = 'rename' AND undone_by IS NULL
            AND person = (SELECT person FROM decisions WHERE id = ?1)"""
        return bool(self._fetch_value(query, decision_id))

    def count_erasures(self) -> int:
        return self._fetch_value("SELECT count(*) FROM decisions WHERE kind = 'erase'")

    def get_previous_identities(self, decision_id: int) -> dict[int, int | None]:
        """By track id, the identities before the decision."""
        query = "SELECT track, previous_identity FROM decision_tracks WHERE decision = ? AND role != 'remaining'"
        return dict(self._db.execute(query, (decision_id,)))

    def list_detached_ids(self, decision_id: int) -> list[int]:
        query = "SELECT track FROM decision_tracks WHERE decision = ? AND role = 'detached'"
        return self._fetch_column(query, decision_id)

    def get_groups(self, role: Role) -> dict[int, list[int]]:
        """By decision id, oldest first, the tracks for which `role` is in effect."""
        groups: dict[int, list[int]] = {}
        query = f"SELECT decision, track FROM decision_tracks WHERE role = ? AND {_IN_EFFECT} ORDER BY decision, track"
        for decision_id, track_id in self._db.execute(query, (role,)):
            groups.setdefault(decision_id, []).append(track_id)
        return groups

    def list_decided_track_ids(self, source: Source) -> set[int]:
        """The tracks of `source` that are reviewed, merged or detached."""
        query = f"""SELECT track FROM tracks JOIN decision_tracks ON track = id
            WHERE source = ? AND role != 'remaining' AND {_IN_EFFECT}"""
        return set(self._fetch_column(query, source.id))

    def inherit(self, old_id: int, new_id: int) -> None:
        """Copy the decisions, the identity and the files of a track to one that replaces all or part of it."""
        if old_id == new_id:
            return
        for statement in (
            """INSERT OR IGNORE INTO decision_tracks SELECT decision, ?2, role, person, previous_identity, superseded_by
            FROM decision_tracks WHERE track = ?1""",
            "INSERT OR IGNORE INTO identities SELECT ?2, identity, confidence, 0 FROM identities WHERE track = ?1",
        ):
            self._db.execute(statement, (old_id, new_id))
        self.inherit_files(old_id, new_id)
        self.resolve_review_conflicts(new_id)

    def inherit_files(self, old_id: int, new_id: int) -> None:
        """Make an erasure of `new_id` cover the outputs of `old_id`, and its dropped crops from that time span."""
        for statement in (
            "INSERT OR IGNORE INTO track_aliases SELECT ?2, alias FROM track_aliases WHERE track = ?1",
            "INSERT OR IGNORE INTO track_aliases VALUES (?2, ?1)",
            """UPDATE dropped_crops SET track = ?2
            WHERE track = ?1 AND (SELECT time_s BETWEEN start_s AND end_s FROM tracks WHERE id = ?2)""",
        ):
            self._db.execute(statement, (old_id, new_id))

    def resolve_review_conflicts(self, track_id: int) -> None:
        """Of two verdicts on one person, or two confirmations, keep the later one in effect."""
        query = """SELECT decision, role, t.person FROM decision_tracks t JOIN decisions ON id = decision
            WHERE track = ? AND t.person NOT NULL AND superseded_by IS NULL ORDER BY time DESC, id DESC"""
        latest: dict[object, int] = {}
        for decision_id, role, person_id in self._db.execute(query, (track_id,)).fetchall():
            subjects = [person_id, role] if role == "confirmed" else [person_id]
            if later_ids := [latest[subject] for subject in subjects if subject in latest]:
                update = "UPDATE decision_tracks SET superseded_by = ? WHERE (track, decision, role) = (?, ?, ?)"
                self._db.execute(update, (later_ids[0], track_id, decision_id, role))
            else:
                latest |= dict.fromkeys(subjects, decision_id)

    def _select(self, condition: str, *values: object) -> list[Decision]:
        query = f"""SELECT d.id, kind, time, name, identity, undone_by, previous_name, time_s FROM decisions d
            LEFT JOIN people p ON p.id = d.person LEFT JOIN renames r ON r.decision = d.id
            LEFT JOIN track_edits e ON e.decision = d.id WHERE {condition}"""
        return [
            Decision(row[0], *row[1:5], bool(row[5]), row[6], sorted(self.get_previous_identities(row[0])), row[7])  # type: ignore[call-arg]
            for row in self._db.execute(query, values).fetchall()
        ]
