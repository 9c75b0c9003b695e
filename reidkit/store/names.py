"""The tables of people, and of the matcher's results. Callers use names, which the store maps to person ids."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from reidkit.gallery.layout import to_name_key
from reidkit.matching.matcher import Match
from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array
from reidkit.store.rows import Source

_ACTIVE_REVIEWS = "decision_tracks WHERE person NOT NULL AND superseded_by IS NULL"
_MATCHED_PEOPLE = "SELECT person FROM matches UNION SELECT runner_up FROM matches WHERE runner_up NOT NULL"
_ASSIGNED_PEOPLE = f"{_MATCHED_PEOPLE} UNION SELECT person FROM {_ACTIVE_REVIEWS}"


class Names(Tables):
    def find_id(self, name: str) -> int | None:
        """Letter case is ignored, here and wherever a name is given."""
        return self._fetch_value("SELECT id FROM people WHERE name_key = ?", to_name_key(name))

    def find_spelling(self, name: str) -> str | None:
        return self._fetch_value("SELECT name FROM people WHERE name_key = ?", to_name_key(name))

    def get_or_create_id(self, name: str, is_enrolled: bool = True) -> int:
        query = "INSERT INTO people VALUES (NULL, ?, ?, ?)"
        return self.find_id(name) or self._db.execute(query, (name, to_name_key(name), is_enrolled)).lastrowid or 0

    def list_people(self) -> list[str]:
        """The enrolled people, and those whom a review has confirmed."""
        confirmed = f"SELECT person FROM {_ACTIVE_REVIEWS} AND role = 'confirmed'"
        return self._fetch_column(f"SELECT name FROM people WHERE is_enrolled OR id IN ({confirmed}) ORDER BY name")

    def list_assigned_names(self) -> set[str]:
        """The names in any match or review."""
        return set(self._fetch_column(f"SELECT name FROM people WHERE id IN ({_ASSIGNED_PEOPLE})"))

    def list_named_tracks(self) -> list[tuple[int, int]]:
        """The source id and the number of each track that is named by the matcher, or reviewed."""
        track_ids = f"SELECT track FROM matches WHERE status = 'named' UNION SELECT track FROM {_ACTIVE_REVIEWS}"
        return self._db.execute(f"SELECT source, number FROM tracks WHERE id IN ({track_ids})").fetchall()

    def list_track_ids(self, name: str) -> list[int]:
        """The tracks whose match or whose reviews, including superseded ones, refer to `name`."""
        query = """SELECT track FROM matches WHERE person = ?1 UNION SELECT track FROM matches WHERE runner_up = ?1
            UNION SELECT track FROM decision_tracks WHERE person = ?1"""
        return self._fetch_column(query, self.find_id(name))

    def get_photos(self, name: str) -> list[bytes]:
        """The JPEG thumbnails of a person's gallery photos."""
        return self._fetch_column("SELECT jpeg FROM thumbnails WHERE person = ?", self.find_id(name))

    def put_people(self, thumbnails: Mapping[str, list[bytes]]) -> None:
        """Replace the enrolled people with the keys of `thumbnails`. Others stay while a track refers to them."""
        ids = {name: self.get_or_create_id(name) for name in thumbnails}
        id_array = to_json_array(ids.values())
        self._db.executemany("UPDATE people SET name = ?, is_enrolled = 1 WHERE id = ?", ids.items())
        unassigned = f"id NOT {IN_JSON_ARRAY} AND id NOT IN ({_ASSIGNED_PEOPLE})"
        self._db.execute(f"UPDATE people SET is_enrolled = 0 WHERE {unassigned}", (id_array,))
        referenced = "SELECT person FROM decision_tracks WHERE person NOT NULL UNION SELECT person FROM output_people"
        self._db.execute(f"DELETE FROM people WHERE {unassigned} AND id NOT IN ({referenced})", (id_array,))
        self._db.execute(
            f"DELETE FROM thumbnails WHERE person {IN_JSON_ARRAY} OR person NOT IN ({_ASSIGNED_PEOPLE})", (id_array,)
        )
        rows = [(ids[name], jpeg) for name, jpegs in thumbnails.items() for jpeg in jpegs]
        self._db.executemany("INSERT INTO thumbnails VALUES (?, ?)", rows)

    def get_photo_digests(self) -> dict[str, set[str]]:
        """By name, the SHA-256 of each photo that the person had when the run last used their gallery."""
        digests = defaultdict(set)
        for name, digest in self._db.execute("SELECT name, sha256 FROM photo_digests JOIN people ON id = person"):
            digests[name].add(digest)
        return dict(digests)

    def put_photo_digests(self, digests: Mapping[str, set[str]]) -> None:
        for name, person_digests in digests.items():
            person_id = self.get_or_create_id(name)
            self._db.execute("DELETE FROM photo_digests WHERE person = ?", (person_id,))
            rows = [(person_id, digest) for digest in person_digests]
            self._db.executemany("INSERT INTO photo_digests VALUES (?, ?)", rows)

    def remove_thumbnails(self, names: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM thumbnails WHERE person = ?", [(self.find_id(name),) for name in names])

    def get_matches(self, source: Source) -> dict[int, Match]:
        """The matcher's results by track id, before reviews are applied."""
        query = """SELECT track, status, p.name, score, chance, r.name FROM tracks t JOIN matches ON track = t.id
            JOIN people p ON p.id = person LEFT JOIN people r ON r.id = runner_up WHERE source = ?"""
        return {track_id: Match(*match) for track_id, *match in self._db.execute(query, (source.id,))}

    def put_matches(self, source: Source, matches: Mapping[int, Match]) -> None:
        """Replace all matches of `source` with `matches`, which are keyed by track id."""
        self._db.execute("DELETE FROM matches WHERE track IN (SELECT id FROM tracks WHERE source = ?)", (source.id,))
        for track_id, match in matches.items():
            self.add_match(track_id, match)

    def add_match(self, track_id: int, match: Match) -> None:
        """A track that no longer exists is skipped."""
        person_id, runner_up_id = (name and self.get_or_create_id(name) for name in (match.person, match.runner_up))
        self._db.execute(
            "INSERT INTO matches SELECT id, ?, ?, ?, ?, ? FROM tracks WHERE id = ?",
            (match.status, person_id, match.score, match.false_match_probability, runner_up_id, track_id),
        )

    def rename(self, name: str, new_name: str) -> None:
        """If `new_name` has a row already, as when a live run stored it first, that row is merged into this one."""
        person_id, duplicate_id = self.find_id(name), self.find_id(new_name)
        if person_id and duplicate_id not in (None, person_id):
            for table in ("matches", "decisions", "decision_tracks", "output_people"):
                self._db.execute(f"UPDATE OR IGNORE {table} SET person = ? WHERE person = ?", (person_id, duplicate_id))
            self._db.execute("UPDATE matches SET runner_up = ? WHERE runner_up = ?", (person_id, duplicate_id))
            self._db.execute("DELETE FROM people WHERE id = ?", (duplicate_id,))
        query = "UPDATE people SET name = ?, name_key = ? WHERE id = ?"
        self._db.execute(query, (new_name, to_name_key(new_name), person_id))

    def remove_name(self, name: str) -> None:
        """Delete a person. A track that was unsure between them and another person stays unsure for the other."""
        for statement in (
            "UPDATE matches SET runner_up = NULL WHERE runner_up = ?",
            "UPDATE matches SET person = runner_up, runner_up = NULL WHERE person = ? AND runner_up NOT NULL",
            "DELETE FROM matches WHERE person = ?",
            "DELETE FROM people WHERE id = ?",
        ):
            self._db.execute(statement, (self.find_id(name),))
