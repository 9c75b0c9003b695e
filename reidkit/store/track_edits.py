"""The tables of cuts and dropped crops. `runs.track_edits` applies them to tracks."""

from typing import Literal, NamedTuple

import numpy as np

from reidkit.store.database import Tables
from reidkit.store.rows import Source
from reidkit.store.tracks import decode_path, encode_path
from reidkit.tracking.track import Crop

TrackPart = Literal["earlier", "later"]


class TrackEdit(NamedTuple):
    time_s: float
    """The time of the cut, or of the dropped crop."""
    detached_part: TrackPart | None
    """The part of a cut that shows somebody else, or None for a dropped crop."""
    path: np.ndarray
    """The edited track's boxes, by which it is found in a new extraction."""


class TrackEdits(Tables):
    def add(self, decision_id: int, source: Source, edit: TrackEdit) -> None:
        row = decision_id, source.id, edit.time_s, edit.detached_part, encode_path(edit.path)
        self._db.execute("INSERT INTO track_edits VALUES (?, ?, ?, ?, ?)", row)

    def list_for_source(self, source: Source) -> list[TrackEdit]:
        """The edits that are in effect, oldest first."""
        query = """SELECT time_s, detached_part, boxes FROM track_edits JOIN decisions ON id = decision
            WHERE source = ? AND undone_by IS NULL ORDER BY id"""
        rows = self._db.execute(query, (source.id,))
        return [TrackEdit(time_s, detached_part, decode_path(boxes)) for time_s, detached_part, boxes in rows]

    def drop_before(self, epoch: float) -> None:
        query = "DELETE FROM track_edits WHERE time_s < ? - (SELECT epoch FROM sources WHERE sources.id = source)"
        self._db.execute(query, (epoch,))

    def add_dropped_crop(self, decision_id: int, track_id: int, crop: Crop) -> None:
        row = decision_id, track_id, crop.time, crop.quality, crop.jpeg
        self._db.execute("INSERT INTO dropped_crops VALUES (?, ?, ?, ?, ?)", row)

    def list_dropped_crops(self, track_id: int) -> list[Crop]:
        query = "SELECT time_s, quality, jpeg FROM dropped_crops WHERE track = ?"
        return [Crop(*row) for row in self._db.execute(query, (track_id,))]

    def find_dropped_crop(self, decision_id: int) -> tuple[int, Crop] | None:
        """Return the crop's track id and the crop, unless that track has been deleted."""
        query = "SELECT track, time_s, quality, jpeg FROM dropped_crops WHERE decision = ?"
        row = self._db.execute(query, (decision_id,)).fetchone()
        return row and (row[0], Crop(*row[1:]))

    def remove_dropped_crop(self, decision_id: int) -> None:
        self._db.execute("DELETE FROM dropped_crops WHERE decision = ?", (decision_id,))
