"""Photos of people: a tight crop is used as it is, and a whole scene is cropped to one person."""

from collections.abc import Sequence

import cv2
import numpy as np

from reidkit.errors import ReidkitError
from reidkit.gallery.borders import find_content_box
from reidkit.media.frame import Frame
from reidkit.runtime.runner import Runner
from reidkit.tracking.boxes import compute_centers, compute_coverage, compute_sizes
from reidkit.tracking.detector import TiledDetector
from reidkit.tracking.track import Box

MIN_CROP_ASPECT = 1.85
"""From this ratio of height to width, a photo has the shape of a standing person and not of a camera frame."""
SMALL_HEIGHT = 320
"""Up to this height, a photo is too small to be a whole camera frame."""
MIN_SIDE = 8
MIN_FILL_FRACTION = 0.8
MIN_FOREGROUND_HEIGHT = 0.5
"""A person below this fraction of the tallest person's height is in the background."""
POINT_TOLERANCE = 0.15
"""A point may miss a box by this fraction of its height."""


class MultiplePeopleError(ReidkitError):
    def __init__(self, boxes: np.ndarray, labels: Sequence[str] = ()) -> None:
        self.boxes = boxes
        super().__init__(
            f"it shows several people ({len(boxes)}); choose one with {_format_point_options(boxes, labels)}"
        )


class NoPersonError(ReidkitError):
    pass


def find_person(photo: np.ndarray, detector: Runner, point: tuple[float, float] | None = None) -> Box | None:
    """The box of the photo's one clear person, or of the person at `point`. None if the whole photo is a crop.

    A uniform border is ignored, and is never part of the box.
    """
    if not (content_box := find_content_box(photo)):
        return _find_person(photo, detector, point)
    left, top, right, bottom = content_box
    box = _find_person(photo[top:bottom, left:right], detector, point, (left, top))
    return box or content_box


def _find_person(
    photo: np.ndarray, detector: Runner, point: tuple[float, float] | None, origin: tuple[int, int] = (0, 0)
) -> Box | None:
    """`origin` is the position of `photo` in the coordinates of `point` and of the result."""
    height, width = photo.shape[:2]
    if min(height, width) < MIN_SIDE:
        raise ReidkitError(f"it is only {width}x{height} pixels")
    has_crop_shape = height >= MIN_CROP_ASPECT * width
    if height <= SMALL_HEIGHT and height >= 1.4 * width:
        return None
    boxes = _detect_people(photo, detector, max(height / 5, width / 20))
    if not len(boxes) and (has_crop_shape or width <= height <= SMALL_HEIGHT):
        return None
    if point or not len(boxes):  # people may be as small as in a camera frame
        boxes = _detect_people(photo, detector, max(height / 10, width / 30))
    if not len(boxes):
        raise NoPersonError("no person was found in it; crop it to the person, from head to feet")
    boxes = boxes + np.tile(origin, 2)
    heights = compute_sizes(boxes)[:, 1]
    tallest = int(heights.argmax())
    if point:
        return tuple(boxes[select_box(boxes, point)].tolist())
    if (
        (has_crop_shape or height <= SMALL_HEIGHT)
        and heights[tallest] >= MIN_FILL_FRACTION * height
        and compute_sizes(boxes)[tallest, 0] >= 0.6 * width
    ):
        return None
    is_separate = compute_coverage(boxes, boxes[[tallest]])[:, 0] < 0.9
    if (is_separate & (heights >= MIN_FOREGROUND_HEIGHT * heights[tallest])).any():
        raise MultiplePeopleError(boxes[is_separate | (np.arange(len(boxes)) == tallest)])
    return tuple(boxes[tallest].tolist())


def select_box(
    boxes: np.ndarray, point: tuple[float, float] | None, labels: Sequence[str] = (), near: bool = True
) -> int:
    """The index of the only box, or of the box at `point`. With `near`, `POINT_TOLERANCE` applies."""
    if not len(boxes):
        raise NoPersonError("nobody is in view there")
    if point is None:
        if len(boxes) > 1:
            raise MultiplePeopleError(boxes, labels)
        return 0
    distances = (np.abs(point - compute_centers(boxes)) - compute_sizes(boxes) / 2).clip(0).max(axis=1) / compute_sizes(
        boxes
    )[:, 1]
    if not distances.min() <= POINT_TOLERANCE * near:
        raise NoPersonError(f"nobody is at {point[0]:g},{point[1]:g}; try {_format_point_options(boxes, labels)}")
    return int(
        np.lexsort((np.linalg.norm((point - compute_centers(boxes)) / compute_sizes(boxes), axis=1), distances))[0]
    )


def _detect_people(photo: np.ndarray, detector: Runner, min_height: float) -> np.ndarray:
    detections = TiledDetector(detector, photo.shape[1], photo.shape[0], min_height)(Frame.from_array(photo))
    return detections.boxes[detections.is_confident]


def _format_point_options(boxes: np.ndarray, labels: Sequence[str]) -> str:
    """From left to right."""
    descriptions = labels or [f"{height:.0f} pixels tall" for height in compute_sizes(boxes)[:, 1]]
    options = sorted(zip(compute_centers(boxes).tolist(), descriptions, strict=True))
    return " or ".join(f"--point {x:.0f},{y:.0f} ({note})" for (x, y), note in options)


def measure_clarity(person: np.ndarray) -> tuple[float, float]:
    """A crop's contrast, in gray levels, and its sharpness: fine detail over contrast."""
    gray = cv2.cvtColor(cv2.resize(person, (32, 64), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY)
    contrast, detail = (cv2.meanStdDev(image)[1].item() for image in (gray, cv2.Laplacian(gray, cv2.CV_32F)))
    return contrast, detail / max(contrast, 1)
