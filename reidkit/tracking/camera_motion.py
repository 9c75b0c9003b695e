"""Estimates the translation of a shaking or panning camera, so that people are tracked in stabilized coordinates."""

from bisect import bisect_left
from collections.abc import Sequence

import cv2
import numpy as np

from reidkit.media.frame import Frame
from reidkit.tracking import parameters as p
from reidkit.tracking.motion import Change, MotionGate
from reidkit.tracking.track import NO_OFFSET, Box, Offset

MAX_FEATURES, MIN_FEATURES = 48, 10
REFERENCE_INTERVAL_S = 0.5
FLOW_WINDOW = 11, 11


class CameraMotion:
    """Inactive and almost free until the background changes. While it is active, every frame is read."""

    def __init__(self, gate: MotionGate, min_height: float) -> None:
        self.offset = NO_OFFSET
        self._gate, self._tolerance = gate, p.CAMERA_MIN_SHIFT * min_height * gate.scale
        self._active_until = -np.inf
        self._reference: tuple[float, Offset, np.ndarray, np.ndarray] | None = None
        """The time, offset, gray image and features from which displacement is measured."""
        self._previous_gray: np.ndarray | None = None
        self._person_boxes: list[Box] = []
        self._history: list[tuple[int, float, float, float]] = []
        """The frame index, time and offset of each frame read while active."""

    def check_for_motion(self, change: Change, person_boxes: list[Box]) -> None:
        """Activate if the background has been translated since the previous detection."""
        previous_gray, self._previous_gray = self._previous_gray, change.gray
        previous_boxes, self._person_boxes = self._person_boxes, person_boxes
        if previous_gray is None or change.time < self._active_until:
            return
        background_change = change.differences.copy()
        self._gate.clear_boxes(background_change, previous_boxes + person_boxes)
        if cv2.countNonZero(background_change) >= p.CAMERA_CHANGED_FRACTION * background_change.size:
            shift = self._measure_shift(change.gray, self._find_features(change.gray), previous_gray)
            if shift and any(shift):
                self._active_until, self._reference = change.time + p.CAMERA_TIMEOUT_S, None

    def update(self, frame: Frame) -> None:
        """Set `offset` for `frame`."""
        if frame.time >= self._active_until:
            return
        gray, shift = frame.to_gray(self._gate.width), None
        if self._reference:
            _, (x, y), reference_gray, features = self._reference
            if shift := self._measure_shift(reference_gray, features, gray):
                self.offset = x + shift[0] / self._gate.scale, y + shift[1] / self._gate.scale
                if any(shift):
                    self._active_until = frame.time + p.CAMERA_TIMEOUT_S
        if not (shift and self._reference) or frame.time - self._reference[0] >= REFERENCE_INTERVAL_S:
            self._reference = frame.time, self.offset, gray, self._find_features(gray)
        self._history.append((frame.index, frame.time, *self.offset))

    def discard_history(self, before_time: float) -> None:
        del self._history[: bisect_left(self._history, before_time, key=lambda row: row[1])]

    def densify_path(self, path: np.ndarray) -> np.ndarray:
        """Add a row for each frame with camera motion, interpolated in stabilized coordinates."""
        start, end = (bisect_left(self._history, (index,)) for index in (path[0, 0], path[-1, 0] + 1))
        if start == end:
            return path
        history = np.array(self._history[start:end])
        _, first_indices = np.unique(np.concatenate([path[:, 0], history[:, 0]]), return_index=True)
        rows = np.vstack([path[:, :2], history[:, :2]])[first_indices]
        sides = []
        for column in range(4):
            offsets = np.interp(rows[:, 0], history[:, 0], history[:, 2 + column % 2])
            stabilized = path[:, 2 + column] - np.interp(path[:, 0], rows[:, 0], offsets)
            sides.append(np.interp(rows[:, 0], path[:, 0], stabilized) + offsets)
        return np.column_stack([rows, *sides])

    def _find_features(self, gray: np.ndarray) -> np.ndarray:
        mask = np.ones_like(gray)
        self._gate.clear_boxes(mask, self._person_boxes)
        features = cv2.goodFeaturesToTrack(gray, MAX_FEATURES, 0.01, max(gray.shape) / 16, mask=mask)
        return np.empty((0, 1, 2), np.float32) if features is None else features

    def _measure_shift(self, gray: np.ndarray, features: np.ndarray, other_gray: np.ndarray) -> Sequence[float] | None:
        """The median optical flow in the gate's pixels, or None if fewer than half of `features` agree with it.

        If a third of them are stationary, the others are on a moving object, and the shift is zero.
        """
        if len(features) < MIN_FEATURES:
            return None
        moved, status, _ = cv2.calcOpticalFlowPyrLK(gray, other_gray, features, features.copy(), winSize=FLOW_WINDOW)
        flow = (moved - features)[status.astype(bool)]
        if 3 * np.count_nonzero(np.hypot(*flow.T) < self._tolerance) >= len(features):
            return 0.0, 0.0
        median = np.median(flow, axis=0) if len(flow) else np.zeros(2)
        inlier_count = np.count_nonzero(np.hypot(*(flow - median).T) < 2 * self._tolerance)
        return median.tolist() if 2 * inlier_count >= len(features) else None
