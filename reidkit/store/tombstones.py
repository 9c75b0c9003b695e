"""Where erased tracks were, so that reading their recording again does not restore them. No appearance is kept."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array
from reidkit.store.rows import Source
from reidkit.store.tracks import decode_path


class Tombstone(NamedTuple):
    number: int
    start_s: float
    end_s: float
    path: np.ndarray
    """As `Track.path`. It is empty if the track's boxes were not stored."""


class Tombstones(Tables):
    def add(self, track_ids: Iterable[int]) -> None:
        """Call this before the tracks are deleted."""
        self._db.execute(
            f"""INSERT INTO tombstones SELECT source, coalesce(json_extract(content, '$.sha256'), ''), number, start_s,
                end_s, boxes FROM tracks t JOIN sources s ON s.id = source LEFT JOIN paths ON track = t.id
            WHERE t.id {IN_JSON_ARRAY}""",
            (to_json_array(track_ids),),
        )

    def list_for_source(self, source: Source) -> list[Tombstone]:
        """Those of its row, which persists when a file grows, and those of any recording with its content."""
        query = "SELECT number, start_s, end_s, boxes FROM tombstones WHERE source = ? OR sha256 = nullif(?, '')"
        rows = self._db.execute(query, (source.id, source.content.sha256))
        return [Tombstone(number, start_s, end_s, decode_path(boxes)) for number, start_s, end_s, boxes in rows]

    def drop_before(self, epoch: float) -> None:
        query = "DELETE FROM tombstones WHERE end_s < ? - (SELECT epoch FROM sources WHERE sources.id = source)"
        self._db.execute(query, (epoch,))
