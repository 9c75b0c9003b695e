"""Validating a caller's boxes and track ids."""

from collections import Counter
from typing import Any

import numpy as np

from reidkit.errors import UsageError
from reidkit.tracking.caller_trackers import UNTRACKED, TrackId
from reidkit.tracking.track import Box


class BoxError(UsageError, ValueError):
    """Boxes or track ids have an unsupported shape, type or value."""


def parse_boxes(boxes: Any) -> list[Box]:
    try:
        array = np.asarray(boxes, float)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BoxError(f"boxes must be an (N, 4) array of numbers: {error}") from None
    if array.ndim and not len(array):
        return []
    if array.ndim != 2 or array.shape[1] != 4:
        raise BoxError(f"boxes must have the shape (N, 4), as left, top, right, bottom; got {array.shape}")
    if not np.isfinite(array).all():
        raise BoxError("boxes must be finite")
    sizes = array[:, 2:] - array[:, :2]
    if (is_inverted := (sizes < 0).any(axis=1)).any():
        box = array[is_inverted][0].tolist()
        raise BoxError(f"a box must be left, top, right, bottom, and not left, top, width, height; got {box}")
    if np.abs(array).max() <= 1 and (sizes < 1).all() and (sizes > 0).all():
        raise BoxError("boxes must be in pixels, and these are all between 0 and 1")
    return [tuple(box) for box in array.tolist()]


def parse_track_ids(track_ids: Any, boxes: list[Box] | None) -> list[TrackId]:
    """None and negative ids, which trackers give to unconfirmed boxes, become `UNTRACKED`."""
    if boxes is None:
        raise BoxError("track_ids needs boxes")
    values = track_ids.tolist() if hasattr(track_ids, "tolist") else track_ids
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise BoxError(f"track_ids must be a sequence, got {type(track_ids).__name__}")
    parsed_ids = list(map(_parse_track_id, values))
    if len(parsed_ids) != len(boxes):
        raise BoxError(f"track_ids must have one id for each box, got {len(parsed_ids)} for {len(boxes)}")
    for track_id, box_count in Counter(parsed_ids).items():
        if box_count > 1 and track_id != UNTRACKED:
            raise BoxError(f"track_ids must be distinct within a frame, got {track_id!r} for {box_count} boxes")
    return parsed_ids


def _parse_track_id(value: Any) -> TrackId:
    if value is None or isinstance(value, str):
        return UNTRACKED if value is None else str(value)
    if isinstance(value, int | np.integer) or (isinstance(value, float | np.floating) and float(value).is_integer()):
        return max(int(value), UNTRACKED)
    raise BoxError(f"a track id must be an integer or a string, got {value!r}")
