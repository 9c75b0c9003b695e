"""The registry of files outside the store that hold its names or crops. Erasure walks it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from reidkit.store.database import IN_JSON_ARRAY, Tables, is_writable, to_json_array

OutputKind = Literal["pack", "ranking", "photo", "harvest", "search"]


class Output(NamedTuple):
    id: int
    kind: OutputKind
    path: Path
    """For a photo, its gallery, within which users rename and move it."""
    partial_path: Path | None
    """The temporary file, while the output is being written."""
    digest: str
    """A file's SHA-256, so that another file that later has its path is not deleted."""
    size: int


class OutputRegistry(Tables):
    def add(
        self,
        kind: OutputKind,
        path: Path,
        track_ids: Iterable[int] = (),
        person_ids: Iterable[int] = (),
        *,
        partial_path: Path | None = None,
        digest: str = "",
        size: int = 0,
    ) -> int:
        paths = os.fsencode(path.absolute()), partial_path and os.fsencode(partial_path.absolute())
        cursor = self._db.execute("INSERT INTO outputs VALUES (NULL, ?, ?, ?, ?, ?)", (kind, *paths, digest, size))
        output_id = cursor.lastrowid or 0
        for table, ids in (("output_tracks", track_ids), ("output_people", person_ids)):
            self._db.executemany(f"INSERT INTO {table} VALUES (?, ?)", [(output_id, row_id) for row_id in set(ids)])
        return output_id

    def register_directory(self, kind: Literal["harvest", "search"], directory: Path) -> None:
        """Register a directory that may hold a copy of any track. A read-only run is skipped."""
        file = self._fetch_value("SELECT file FROM pragma_database_list WHERE name = 'main'")
        if (
            file
            and is_writable(Path(file).parent)
            and all(output.path != directory.resolve() for output in self.list_by_kind(kind))
        ):
            self.add(kind, directory.resolve())

    def set_digest(self, output_id: int, digest: str) -> bool:
        """Return False if an erasure has removed the output."""
        return bool(self._db.execute("UPDATE outputs SET digest = ? WHERE id = ?", (digest, output_id)).rowcount)

    def mark_complete(self, output_id: int) -> None:
        """The output has replaced any earlier one at its path."""
        self._db.execute(
            "DELETE FROM outputs WHERE partial_path IS NULL AND path = (SELECT path FROM outputs WHERE id = ?)",
            (output_id,),
        )
        self._db.execute("UPDATE outputs SET partial_path = NULL WHERE id = ?", (output_id,))

    def list_by_kind(self, kind: OutputKind) -> list[Output]:
        return self._select("kind = ?", kind)

    def list_containing(self, kind: OutputKind, track_ids: Iterable[int], person_ids: Iterable[int]) -> list[Output]:
        condition = f"""kind = ? AND id IN (SELECT output FROM output_tracks WHERE track {IN_JSON_ARRAY}
            UNION SELECT output FROM output_people WHERE person {IN_JSON_ARRAY})"""
        return self._select(condition, kind, to_json_array(track_ids), to_json_array(person_ids))

    def remove(self, output_ids: Iterable[int]) -> None:
        self._db.execute(f"DELETE FROM outputs WHERE id {IN_JSON_ARRAY}", (to_json_array(output_ids),))

    def _select(self, condition: str, *values: object) -> list[Output]:
        rows = self._db.execute(f"SELECT * FROM outputs WHERE {condition} ORDER BY id", values)
        return [
            Output(output_id, kind, Path(os.fsdecode(path)), partial_path and Path(os.fsdecode(partial_path)), *rest)
            for output_id, kind, path, partial_path, *rest in rows
        ]
