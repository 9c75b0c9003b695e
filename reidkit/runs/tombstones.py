"""Recognizing an erased track in a new reading of its recording."""

from collections.abc import Iterable

import numpy as np

from reidkit.store.tombstones import Tombstone
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.track import Track, interpolate_boxes

MIN_IOU = 0.4
MIN_MATCHING_FRACTION = 0.5
"""Of the duration of the shorter of the two."""
SAMPLE_COUNT = 15
TIME_TOLERANCE_S = 0.2


def is_erased(track: Track, tombstones: Iterable[Tombstone]) -> bool:
    """Whether `track` is mostly part of an erased track, or an erased track is mostly part of it."""
    return any(_matches_tombstone(track, tombstone) for tombstone in tombstones)


def _matches_tombstone(track: Track, tombstone: Tombstone) -> bool:
    if not (len(track.path) and len(tombstone.path)):
        return max(abs(track.start - tombstone.start_s), abs(track.end - tombstone.end_s)) <= TIME_TOLERANCE_S
    start_s, end_s = max(track.start, tombstone.start_s), min(track.end, tombstone.end_s)
    shorter_s = min(track.end - track.start, tombstone.end_s - tombstone.start_s)
    shared_fraction = (end_s - start_s + TIME_TOLERANCE_S) / (shorter_s + TIME_TOLERANCE_S)
    if shared_fraction < MIN_MATCHING_FRACTION:
        return False
    times = np.linspace(start_s, end_s, SAMPLE_COUNT)
    ious = np.diag(compute_iou(interpolate_boxes(track.path, times), interpolate_boxes(tombstone.path, times)))
    return bool(shared_fraction * (ious > MIN_IOU).mean() >= MIN_MATCHING_FRACTION)
