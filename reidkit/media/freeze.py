"""Distinguishing a frozen stream from a static scene."""

import math
import zlib
from collections import deque

import cv2
import numpy as np

from reidkit.media.frame import Frame

CHECK_INTERVAL_S = 0.5
MAX_GRAY_DIFFERENCE = 6
"""An encoder keeps refining the image after each keyframe, even if its input is frozen."""


class FreezeDetector:
    """Between keyframes, a static scene may be sent as exact repeats. Its keyframes differ by sensor noise."""

    def __init__(self, min_duration_s: float) -> None:
        self.is_frozen = False
        self._min_duration_s, self._last_check_time, self._last_change_time, self._repeat_count = (
            min_duration_s,
            -math.inf,
            0.0,
            0,
        )
        self._keyframe_checksums: deque[int] = deque(maxlen=4)
        self._reference_thumbnail = np.empty(0, np.uint8)

    def update(self, frame: Frame, is_keyframe: bool) -> bool:
        # If every frame is a keyframe, a sample is enough. Other frames matter only after a repeated keyframe.
        if abs(frame.time - self._last_check_time) < (CHECK_INTERVAL_S / 2 if is_keyframe else CHECK_INTERVAL_S):
            return self.is_frozen
        if not (is_keyframe or self._repeat_count):
            return False
        self._last_check_time, thumbnail = frame.time, frame.to_gray(96)
        is_unchanged = (
            thumbnail.shape == self._reference_thumbnail.shape
            and int(cv2.absdiff(thumbnail, self._reference_thumbnail).max()) <= MAX_GRAY_DIFFERENCE
        )
        if is_keyframe:
            checksum = zlib.crc32(frame.to_gray(frame.width // 2).tobytes()) if is_unchanged else 0
            is_unchanged = is_unchanged and checksum in self._keyframe_checksums
            self._keyframe_checksums.append(checksum)
        if not is_unchanged:
            self._last_change_time, self._repeat_count, self._reference_thumbnail = frame.time, 0, thumbnail
        self._repeat_count += is_unchanged and is_keyframe
        self.is_frozen = self._repeat_count >= 2 and frame.time - self._last_change_time >= self._min_duration_s
        return self.is_frozen
