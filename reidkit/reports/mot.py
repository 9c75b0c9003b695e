"""The boxes of tracks frame by frame, and their MOTChallenge text format."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from reidkit.files import write_atomically
from reidkit.tracking.track import interpolate_frames

Boxes = list[tuple[int, list[float]]]
"""Track numbers, each with left, top, right, bottom."""


def iterate_frame_boxes(paths: Iterable[tuple[int, np.ndarray]]) -> Iterator[tuple[int, Boxes]]:
    """Merge `paths`, which are sorted by their start. Only the paths that span the current frame are in memory."""
    heap: list[tuple[int, int, int, np.ndarray]] = []  # next frame, track number, next row index, rows

    def pop_rows_before(end_frame: float) -> Iterator[tuple[int, int, list[float]]]:
        while heap and heap[0][0] < end_frame:
            frame, track, row_index, rows = heapq.heappop(heap)
            yield frame, track, rows[row_index, 1:].tolist()
            if row_index + 1 < len(rows):
                heapq.heappush(heap, (frame + 1, track, row_index + 1, rows))

    def merge_rows() -> Iterator[tuple[int, int, list[float]]]:
        for track, path in paths:
            rows = interpolate_frames(path)
            yield from pop_rows_before(rows[0, 0])
            heapq.heappush(heap, (int(rows[0, 0]), track, 0, rows))
        yield from pop_rows_before(np.inf)

    for frame, group in itertools.groupby(merge_rows(), lambda row: row[0]):
        yield frame, [(track, box) for _, track, box in group]


def write_mot(path: Path, paths: Iterable[tuple[int, np.ndarray]]) -> None:
    """MOTChallenge counts frames and pixels from 1."""
    with write_atomically(path) as partial_path, partial_path.open("w") as file:
        for frame, boxes in iterate_frame_boxes(paths):
            for track, (left, top, right, bottom) in boxes:
                box = f"{left + 1:.1f},{top + 1:.1f},{right - left:.1f},{bottom - top:.1f}"
                file.write(f"{frame + 1},{track},{box},1,-1,-1,-1\n")
