"""The table of recordings and cameras."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from reidkit.media.content import Content
from reidkit.store.database import Tables
from reidkit.store.rows import Source

_COLUMNS = [column.name for column in fields(Source)]
_CODECS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "path": (os.fsencode, lambda blob: Path(os.fsdecode(blob))),
    "content": (lambda content: json.dumps(asdict(content)), lambda text: Content(**json.loads(text))),
    **dict.fromkeys(["notes", "read_options", "quality_counts"], (json.dumps, json.loads)),
    **dict.fromkeys(["start", "tagged_start"], (datetime.isoformat, datetime.fromisoformat)),
    **dict.fromkeys(["has_footage", "keep_unknown", "keep_boxes"], (int, bool)),
}
"""By column, the encoder and the decoder."""


def _convert_values(values: dict[str, Any], direction: Literal["encode", "decode"]) -> dict[str, Any]:
    return {
        name: _CODECS[name][direction == "decode"](value) if name in _CODECS and value is not None else value
        for name, value in values.items()
    }


class Sources(Tables):
    def get_all(self) -> dict[str, Source]:
        """By name, in ascending order."""
        return {source.name: source for source in self._select("ORDER BY name")}

    def list_all(self, annotated: bool = False) -> list[Source]:
        """Ordered by id. With `annotated`, only those that have an annotated video."""
        return self._select("WHERE (annotated_name != '') >= ? ORDER BY id", annotated)

    def any_keep_unknown(self) -> bool:
        return bool(self._fetch_value("SELECT max(keep_unknown) FROM sources"))

    def get_summary(self) -> tuple[float, ...]:
        """A cheap checksum of the source fields that pages show."""
        total = "total(id * (duration + track_count + has_footage + length(name || camera)))"
        return self._db.execute(f"SELECT count(*), {total}, total(epoch) FROM sources").fetchone()

    def count(self) -> int:
        return self._fetch_value("SELECT count(*) FROM sources")

    def find_by_name(self, name: str) -> Source | None:
        return next(iter(self._select("WHERE name = ?", name)), None)

    def list_cameras(self) -> list[str]:
        return self._fetch_column("SELECT DISTINCT camera FROM sources WHERE camera != '' ORDER BY camera")

    def put(self, source: Source) -> None:
        """Update `source`, keeping its tracks. If its id is 0, insert it and set its id."""
        row = _convert_values(vars(source), "encode")
        row |= {"id": source.id or None, "epoch": source.start and source.start.timestamp()}
        updates = ", ".join(f"{name} = :{name}" for name in row if name != "id")
        insert = f"INSERT INTO sources ({', '.join(row)}) VALUES ({', '.join(f':{name}' for name in row)})"
        cursor = self._db.execute(f"{insert} ON CONFLICT (id) DO UPDATE SET {updates}", row)
        source.id = source.id or cursor.lastrowid or 0

    def drop(self, source: Source) -> None:
        self._db.execute("DELETE FROM sources WHERE id = ?", (source.id,))

    def _select(self, clause: str, *values: Any) -> list[Source]:
        rows = self._db.execute(f"SELECT {', '.join(_COLUMNS)} FROM sources {clause}", values)
        return [Source(**_convert_values(dict(zip(_COLUMNS, row, strict=True)), "decode")) for row in rows]
