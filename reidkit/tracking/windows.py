"""Chooses the windows of a tile in which the detector runs again: those around changes, and the people in them."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from reidkit.media.frame import Window
from reidkit.runtime.runner import WINDOW_STRIDE
from reidkit.tracking import parameters as p

OFFSET_STRIDE = 8
"""The finest stride of the detector's grid. A window at a multiple of it has the same cells as its tile."""
CALL_COST_PIXELS = 2500
"""The fixed cost of a detector call, as the input area that takes equally long."""


class Region(NamedTuple):
    """In the pixels of a tile."""

    window: Window
    """The detector's input."""
    cores: list[Window]
    """The parts of `window` that may have changed. The detector's boxes replace those whose centers are in one."""


def plan_regions(is_changed: np.ndarray, boxes: np.ndarray, width: int, height: int) -> list[Region] | None:
    """None if the whole tile of `width` x `height` is about as cheap.

    `is_changed` is a mask of the tile at any resolution, and `boxes` are its previous detections.
    """
    scale = np.array([width / is_changed.shape[1], height / is_changed.shape[0]] * 2)
    mask = is_changed.astype(np.uint8)
    corners = (boxes / scale).clip(0)
    for left, top, right, bottom in np.hstack([corners[:, :2], np.ceil(corners[:, 2:])]).astype(int).tolist():
        if is_changed[top:bottom, left:right].any():
            mask[top:bottom, left:right] = 1
    statistics = cv2.connectedComponentsWithStats(mask)[2][1:]
    statistics = statistics[statistics[:, cv2.CC_STAT_AREA] >= p.WINDOW_MIN_PIXELS]
    if not 0 < len(statistics) <= p.MAX_WINDOW_CORES:
        return None
    statistics[:, 2:4] += statistics[:, :2]
    groups = [(_add_margin(core, width, height), [core]) for core in (statistics[:, :4] * scale).tolist()]
    groups = _merge_groups(groups)
    if sum(_compute_cost(bounds) for bounds, _ in groups) > p.MAX_WINDOW_FRACTION * width * height:
        return None
    return [Region(_align_window(bounds, width, height), cores) for bounds, cores in groups]


def _add_margin(core: Window, width: int, height: int) -> Window:
    left, top, right, bottom = core
    margin = max(p.WINDOW_MIN_MARGIN, p.WINDOW_MARGIN * (bottom - top))
    left, top = (int(max(start - margin, 0)) // OFFSET_STRIDE * OFFSET_STRIDE for start in (left, top))
    return left, top, min(math.ceil(right + margin), width), min(math.ceil(bottom + margin), height)


def _round_up(length: int) -> int:
    return length + -length % WINDOW_STRIDE


def _compute_cost(bounds: Window) -> int:
    return _round_up(bounds[2] - bounds[0]) * _round_up(bounds[3] - bounds[1]) + CALL_COST_PIXELS


def _merge_groups(groups: list[tuple[Window, list[Window]]]) -> list[tuple[Window, list[Window]]]:
    """Greedily, wherever one window around two groups costs no more than their two."""
    merged: list[tuple[Window, list[Window]]] = []
    while groups:
        bounds, cores = groups.pop()
        for index, (other, other_cores) in enumerate(merged):
            (left, top), (right, bottom) = map(min, bounds[:2], other[:2]), map(max, bounds[2:], other[2:])
            if _compute_cost((left, top, right, bottom)) <= _compute_cost(bounds) + _compute_cost(other):
                groups.append(((left, top, right, bottom), cores + other_cores))
                del merged[index]
                break
        else:
            merged.append((bounds, cores))
    return merged


def _align_window(bounds: Window, width: int, height: int) -> Window:
    """Enlarge `bounds` on all sides to multiples of WINDOW_STRIDE. The result may exceed the tile by less than that."""
    (left, right), (top, bottom) = _align_span(*bounds[::2], width), _align_span(*bounds[1::2], height)
    return left, top, right, bottom


def _align_span(start: int, end: int, limit: int) -> tuple[int, int]:
    length = _round_up(end - start)
    start -= (length - (end - start)) // 2 // OFFSET_STRIDE * OFFSET_STRIDE
    start = max(min(start, _round_up(limit) - length), 0)
    return start, start + length
