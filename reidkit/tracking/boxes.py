"""Geometry of boxes: left, top, right, bottom.

The functions that run for each frame take plain floats: for tens of boxes, NumPy's overhead exceeds the arithmetic.
"""

from collections.abc import Sequence

import numpy as np

from reidkit.tracking import parameters as p
from reidkit.tracking.track import Box


def compute_sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def compute_centers(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_intersections(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The area that each of `boxes` (rows) has in common with each of `others` (columns)."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    return np.maximum(sides, 0).prod(axis=2)


def compute_coverage(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The fraction of each of `boxes` (rows) that lies inside each of `others` (columns)."""
    return compute_intersections(boxes, others) / compute_sizes(boxes).prod(axis=1)[:, None]


def compute_iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union of each of `boxes` (rows) with each of `others` (columns)."""
    intersections = compute_intersections(boxes, others)
    return intersections / np.maximum(
        compute_sizes(boxes).prod(axis=1)[:, None] + compute_sizes(others).prod(axis=1) - intersections, 1e-12
    )


def find_overlaps(boxes: Sequence[Box], others: Sequence[Box]) -> list[list[tuple[int, float]]]:
    """The nonzero entries of `compute_coverage`, as (index in `others`, coverage). A box is not paired with itself."""
    overlaps = []
    for box in boxes:
        left, top, right, bottom = box
        area, row = (right - left) * (bottom - top), []
        for index, other in enumerate(others):
            if other[0] < right and other[2] > left and other[1] < bottom and other[3] > top and other is not box:
                width = min(right, other[2]) - max(left, other[0])
                row.append((index, width * (min(bottom, other[3]) - max(top, other[1])) / area))
        overlaps.append(row)
    return overlaps


def is_at_edge(box: Box, width: int, height: int) -> bool:
    left, top, right, bottom = box
    margin = 0.02 * (bottom - top)
    return left < margin or top < margin or right > width - margin or bottom > height - margin


def is_mostly_outside(box: Box, width: int) -> bool:
    """Whether the box is at the left or right edge, and too narrow to track or to name."""
    left, top, right, bottom = box
    return right - left < p.MIN_EDGE_ASPECT * (bottom - top) and min(left, width - right) < 0.02 * (bottom - top)


def shift_box(box: Box, dx: float, dy: float) -> Box:
    return box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy


def transpose_box(box: Box) -> Box:
    """The box with the same center, and with width and height exchanged."""
    left, top, right, bottom = box
    growth = ((bottom - top) - (right - left)) / 2
    return left - growth, top + growth, right + growth, bottom - growth


def round_box(box: Sequence[float] | np.ndarray, width: int, height: int) -> tuple[int, int, int, int]:
    """Whole pixels inside an image of `width` x `height`, and at least 1 x 1."""
    left, top = min(max(round(box[0]), 0), width - 1), min(max(round(box[1]), 0), height - 1)
    return left, top, min(max(round(box[2]), left + 1), width), min(max(round(box[3]), top + 1), height)


def crop_box(image: np.ndarray, box: Sequence[float] | np.ndarray) -> np.ndarray:
    """A view of the part of `image` inside `box`."""
    left, top, right, bottom = round_box(box, image.shape[1], image.shape[0])
    return image[top:bottom, left:right]
