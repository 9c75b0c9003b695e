"""Operations on time intervals, in seconds."""

from collections.abc import Iterable

import numpy as np

Interval = tuple[float, float]


def merge_intervals(intervals: Iterable[Interval], max_gap_s: float = 0.0) -> list[Interval]:
    """Return the sorted union of `intervals`, in which gaps of up to `max_gap_s` are filled."""
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start - merged[-1][1] <= max_gap_s:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def compute_overlap_counts(intervals: Iterable[Interval]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted endpoints of the half-open `intervals`, and the number of intervals that contain each."""
    starts, ends = np.sort(np.array(list(intervals), float).reshape(-1, 2), axis=0).T
    times = np.unique([starts, ends])
    return times, starts.searchsorted(times, "right") - ends.searchsorted(times, "right")


def compute_max_overlap(intervals: Iterable[Interval]) -> int:
    return int(compute_overlap_counts(intervals)[1].max(initial=0))
