"""A thumbnail of a scene without its people, which identifies the recordings of one camera."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from reidkit.media.frame import Frame
from reidkit.tracking.track import Box

COLUMNS, ROWS = 32, 24
MAX_SAMPLES = 12
"""The sampling interval grows exponentially, so that a short clip has several samples too."""


class BackgroundModel:
    def __init__(self) -> None:
        self._samples: list[np.ndarray] = []
        self._next_sample_time = -math.inf

    def add_frame(self, frame: Frame, person_boxes: Sequence[Box]) -> None:
        if frame.time < self._next_sample_time or len(self._samples) >= MAX_SAMPLES:
            return
        self._next_sample_time = frame.time + 0.8 * 1.5 ** len(self._samples)
        sample = frame.to_rgb((COLUMNS, ROWS)).clip(1)
        cells = np.reshape(person_boxes, (-1, 4)) * np.tile([COLUMNS / frame.width, ROWS / frame.height], 2)
        for left, top, right, bottom in (cells + np.array([-0.5, -0.5, 1.5, 1.5])).clip(0).astype(int).tolist():
            sample[top:bottom, left:right] = 0
        self._samples.append(sample)

    def to_bytes(self) -> bytes:
        """The median sample as RGB bytes. A pixel is 0 if a person covered it in every sample."""
        return compute_masked_median(self._samples).tobytes() if self._samples else b""


def compute_masked_median(images: Sequence[np.ndarray]) -> np.ndarray:
    """The median of each pixel's nonzero values, or 0 if it has none."""
    samples = np.sort(images, axis=0)
    median_index = len(samples) - (np.count_nonzero(samples, axis=0, keepdims=True) + 1) // 2
    return np.take_along_axis(samples, median_index.clip(max=len(samples) - 1), 0)[0]


def decode_background(thumbnail: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The mean color, and the rows of the horizontal and then the vertical gradient, which are NaN where covered."""
    rgb = np.frombuffer(thumbnail, np.uint8).reshape(ROWS, COLUMNS, 3)
    is_valid = rgb[..., 0] > 0
    gray = np.where(is_valid, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.nan).astype(np.float32)
    gradients = np.vstack([gray[:, 2:] - gray[:, :-2], (gray[2:] - gray[:-2])[:, 1:-1]])
    return rgb[is_valid].mean(axis=0) if is_valid.any() else np.zeros(3), gradients
