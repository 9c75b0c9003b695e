"""The motion gate: the detector runs only on the tiles that have changed since their last detection."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from reidkit.media.frame import Frame
from reidkit.runtime.runner import Runner
from reidkit.tracking import parameters as p
from reidkit.tracking.detector import TiledDetector
from reidkit.tracking.tiles import Tile

_DILATION_KERNEL = np.ones((3, 3), np.uint8)


class Change(NamedTuple):
    time: float
    tiles: list[Tile]
    """The tiles to run the detector on."""
    gray: np.ndarray
    """The gate's image: the frame's luma at a low resolution."""
    differences: np.ndarray
    """The absolute change of each pixel of the gate's image in gray levels, or 0 where it is within the noise."""
    foreground: np.ndarray
    """Whether that change exceeds the pixel's learned threshold."""
    masks: dict[Tile, np.ndarray]
    """The `foreground` of each of `tiles` that needs no detection outside it."""


class MotionGate:
    """Learns a threshold for pixels that change repeatedly without a person: clocks, screens, leaves and rain."""

    def __init__(self, tiles: list[Tile], width: int, min_height: float) -> None:
        self._tiles = tiles
        self.width = min(width, max(round(width * p.GATE_PERSON_PIXELS / min_height), 160))
        self.scale = self.width / width
        self._references: dict[Tile, tuple[float, np.ndarray]] = {}
        """The time and the gray image of each tile's last detection."""
        self._whole_tile_times: dict[Tile, float] = {}
        self._update_time = -math.inf
        self._change_counts = np.zeros((1, 1), np.float32)
        self._peak_differences = self._thresholds = np.zeros((1, 1), np.uint8)

    def detect_change(self, frame: Frame, needs_detection: bool) -> Change:
        """Each tile is compared with its image at its last detection, so slow movement accumulates."""
        gray = frame.to_gray(self.width)
        differences = np.zeros(gray.shape, np.uint8)
        for tile, (_, reference) in self._references.items():
            tile_differences = tile.crop_image(differences)
            np.maximum(tile_differences, cv2.absdiff(tile.crop_image(gray), reference), out=tile_differences)
        # A low-contrast image needs a lower threshold, since people differ less from its background.
        noise_threshold = min(max(0.25 * cv2.meanStdDev(gray)[1].item(), 4), 12)
        cv2.threshold(differences, noise_threshold, 0, cv2.THRESH_TOZERO, differences)
        foreground, tiles, masks = differences > self._thresholds, [], {}
        for tile in self._tiles:
            age_s = frame.time - self._references.get(tile, (-math.inf,))[0]
            whole_tile_age_s = frame.time - self._whole_tile_times.get(tile, -math.inf)
            changed_count = np.count_nonzero(tile.crop_image(foreground))
            # A learned change that is large enough to contain a person triggers a detection every GATE_RETRY_S.
            may_hide_person = np.count_nonzero(tile.crop_image(differences)) - changed_count >= p.GATE_OCCLUSION_PIXELS
            is_due = age_s >= (p.GATE_RETRY_S if needs_detection or may_hide_person else p.GATE_REFRESH_S)
            if is_due or changed_count >= p.GATE_CHANGED_PIXELS:
                self._references[tile] = frame.time, tile.crop_image(gray)
                tiles.append(tile)
                if is_due or whole_tile_age_s >= (p.GATE_RETRY_S if may_hide_person else p.WHOLE_TILE_INTERVAL_S):
                    self._whole_tile_times[tile] = frame.time
                else:
                    masks[tile] = tile.crop_image(foreground)
        return Change(frame.time, tiles, gray, differences, foreground, masks)

    def update_thresholds(self, change: Change, person_boxes: Iterable[Sequence[float]]) -> None:
        """Learn from the parts of `change` outside `person_boxes`."""
        differences = cv2.dilate(change.differences, _DILATION_KERNEL)
        counts = self._change_counts * math.exp((self._update_time - change.time) / p.GATE_MEMORY_S) + (differences > 0)
        self.clear_boxes(counts, person_boxes)
        peaks = np.maximum(self._peak_differences, differences) * (counts > 0.5).view(np.uint8)
        # convertScaleAbs rounds to nearest, so the offset makes it round down.
        self._thresholds = cv2.convertScaleAbs(peaks, None, p.GATE_MARGIN, -0.49)
        self._thresholds *= (counts > p.GATE_REPEATS).view(np.uint8)
        self._change_counts, self._peak_differences, self._update_time = counts, peaks, change.time

    def clear_boxes(self, image: np.ndarray, boxes: Iterable[Sequence[float]]) -> None:
        """Zero an `image` of the gate's size in and around `boxes`, which are in frame pixels."""
        scale = self.scale
        for left, top, right, bottom in boxes:
            rows = slice(max(int(top * scale - 2), 0), int(bottom * scale + 3))
            image[rows, max(int(left * scale - 2), 0) : int(right * scale + 3)] = 0


def create_gated_detector(runner: Runner, frame: Frame, min_height: int | None) -> tuple[MotionGate, TiledDetector]:
    """A detector for frames of this size, and the gate for its tiles."""
    detector = TiledDetector(runner, frame.width, frame.height, min_height)
    return MotionGate(detector.tiles, frame.width, detector.min_height), detector
