"""Views: the parts of a frame that are tracked as separate cameras, for multi-lens recordings and ceiling fisheyes."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from reidkit.errors import ReidkitError, UsageError
from reidkit.media.frame import ArrayConverter, Frame, Window
from reidkit.runtime.runner import Runner
from reidkit.tracking.detector import Detections, TiledDetector
from reidkit.tracking.track import Box

Grid = tuple[int, int]
"""The numbers of columns and rows."""
NO_SPLIT: Grid = 1, 1
MAX_GRID_SIDE = 8
MIN_CELL_SIDE = 16
SECTOR_COUNT = 4
SECTOR_ANGLE, SECTOR_MARGIN = math.tau / SECTOR_COUNT, math.radians(20)
"""A sector's image includes this margin on each side, so that a person on its boundary is whole."""
TRUE_SCALE_RADIUS = 0.6
"""The fraction of the radius at which the dewarped image has square pixels."""


def parse_split(value: str | Sequence[int]) -> Grid:
    """From text such as `2x1`, or from a pair of integers."""
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"\s*(\d{1,3})\s*[x\N{MULTIPLICATION SIGN}]\s*(\d{1,3})\s*", text, re.IGNORECASE)
    if not (match and all(1 <= int(side) <= MAX_GRID_SIDE for side in match.groups())):
        raise UsageError(f"split must be COLUMNSxROWS, each from 1 to {MAX_GRID_SIDE}, as in 2x1; got {text[:20]!r}")
    return int(match[1]), int(match[2])


class View:
    """The whole frame."""

    def __init__(self, width: int, height: int) -> None:
        self.size = width, height

    def render_frame(self, frame: Frame) -> Frame:
        """This view of `frame`. Its pixels are computed on demand."""
        return frame

    def owns_box(self, box: Box) -> bool:
        """Whether `box` is tracked in this view, and not in an overlapping one."""
        return True

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """From this view's pixels to the source's. The last axis holds x and y."""
        return points

    def map_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """The same for rows of left, top, right, bottom."""
        return self.map_points(boxes.reshape(-1, 2, 2)).reshape(-1, 4)


class _RenderedView(View, ArrayConverter):
    """Acts as the converter of its own frames, whose native image is the source frame."""

    def __init__(self, width: int, height: int) -> None:
        ArrayConverter.__init__(self, np.empty((height, width, 0)))

    def render_frame(self, frame: Frame) -> Frame:
        return Frame(frame.index, frame.time, frame, self)


class CellView(_RenderedView):
    """One cell of a grid."""

    def __init__(self, window: Window) -> None:
        super().__init__(window[2] - window[0], window[3] - window[1])
        self._window = window

    def fetch(self, image: Frame) -> np.ndarray:
        return image.crop_rgb(self._window)

    def map_points(self, points: np.ndarray) -> np.ndarray:
        return points + self._window[:2]


class SectorView(_RenderedView):
    """One sector of the circle inscribed in `window`, in polar coordinates. Heads point outwards, so the rim is on top.

    `index` counts clockwise from the top.
    """

    def __init__(self, window: Window, index: int) -> None:
        left, top, right, bottom = self._window = window
        self._center, self._radius = ((left + right) / 2, (top + bottom) / 2), min(right - left, bottom - top) // 2
        self._center_angle, self._pixels_per_radian = index * SECTOR_ANGLE, TRUE_SCALE_RADIUS * self._radius
        super().__init__(round((SECTOR_ANGLE + 2 * SECTOR_MARGIN) * self._pixels_per_radian), self._radius)
        pixel_centers = np.dstack(np.meshgrid(*(np.arange(side) + 0.5 for side in self.size)))
        self._map_x, self._map_y = cv2.split((self.map_points(pixel_centers) - 0.5).astype(np.float32))

    def fetch(self, image: Frame) -> np.ndarray:
        return cv2.remap(image.to_rgb(), self._map_x, self._map_y, cv2.INTER_LINEAR)

    def owns_box(self, box: Box) -> bool:
        return abs((box[0] + box[2] - self.size[0]) / 2) <= SECTOR_ANGLE / 2 * self._pixels_per_radian

    def map_points(self, points: np.ndarray) -> np.ndarray:
        angles = self._center_angle + (points[..., 0] - self.size[0] / 2) / self._pixels_per_radian
        radii = self._radius - points[..., 1]
        return np.stack([radii * np.sin(angles), -radii * np.cos(angles)], axis=-1) + self._center

    def map_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """The bounding boxes of the corners and of the top and bottom edges' centers."""
        xs = np.linspace(boxes[:, 0], boxes[:, 2], 3, axis=1)
        points = self.map_points(np.dstack([np.tile(xs, 2), boxes[:, [1, 1, 1, 3, 3, 3]]]))
        return np.hstack([points.min(axis=1), points.max(axis=1)])


def count_views(split: Grid, fisheye: bool) -> int:
    return split[0] * split[1] * (SECTOR_COUNT if fisheye else 1)


@lru_cache(maxsize=4)
def create_views(width: int, height: int, split: Grid, fisheye: bool) -> Sequence[View]:
    """The cells in reading order. With `fisheye`, each cell is divided into sectors."""
    if count_views(split, fisheye) == 1:
        return [View(width, height)]
    if min(width // split[0], height // split[1]) < MIN_CELL_SIDE:
        raise ReidkitError(
            f"a {width}x{height} frame is too small for {split[0]}x{split[1]} views of at least {MIN_CELL_SIDE} pixels"
        )
    xs, ys = (
        [length * index // count for index in range(count + 1)]
        for length, count in zip((width, height), split, strict=True)
    )
    windows = [(left, top, right, bottom) for top, bottom in pairwise(ys) for left, right in pairwise(xs)]
    if fisheye:
        return [SectorView(window, index) for window in windows for index in range(SECTOR_COUNT)]
    return list(map(CellView, windows))


class ViewDetector:
    """A `TiledDetector` for each view. Boxes are in the source's pixels."""

    def __init__(
        self,
        runner: Runner,
        width: int,
        height: int,
        split: Grid = NO_SPLIT,
        fisheye: bool = False,
        min_height_fraction: float = 0.1,
    ) -> None:
        """`min_height_fraction` is relative to a view's height."""
        self._detectors = {
            view: TiledDetector(runner, *view.size, view.size[1] * min_height_fraction)
            for view in create_views(width, height, split, fisheye)
        }

    def __call__(self, frame: Frame) -> Detections:
        parts = []
        for view, detector in self._detectors.items():
            detections = detector(view.render_frame(frame))
            boxes, scores = detections.select(np.array(list(map(view.owns_box, detections.boxes.tolist())), bool))
            parts.append((view.map_boxes(boxes), scores))
        merged = Detections(*map(np.concatenate, zip(*parts, strict=True)))
        return merged.select(np.argsort(-merged.scores, kind="stable"))
