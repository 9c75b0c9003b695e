"""For `--skim`: decides which intervals between keyframes are decoded."""

import numpy as np

from reidkit.media.frame import Frame
from reidkit.runtime.runner import Runner
from reidkit.tracking import parameters as p
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.detector import TiledDetector, cut_tiles
from reidkit.tracking.motion import MotionGate, create_gated_detector


class Skimmer:
    def __init__(self, detector: Runner, min_height: int | None) -> None:
        self._runner, self._min_height = detector, min_height
        self._stages: tuple[MotionGate, TiledDetector] | None = None
        self._boxes, self._time = np.empty((0, 4)), 0.0

    def __call__(self, keyframe: Frame | None) -> bool:
        """Whether the interval before `keyframe` must be decoded. `keyframe` is None at the end of the video.

        Stationary people are tracked from the keyframes alone.
        """
        if keyframe is None:
            return len(self._boxes) > 0
        gate, detector = self._stages = self._stages or create_gated_detector(self._runner, keyframe, self._min_height)
        previous_boxes, elapsed_s, self._time = self._boxes, keyframe.time - self._time, keyframe.time
        change = gate.detect_change(keyframe, needs_detection=False)
        if change.tiles:
            detections = detector.detect(cut_tiles(keyframe, change.tiles))
            self._boxes = detections.boxes[detections.is_confident]
            gate.update_thresholds(change, self._boxes)
        is_match = compute_iou(previous_boxes, self._boxes) > p.SKIM_STATIONARY_IOU
        is_stationary = is_match.any(axis=0).all() and is_match.any(axis=1).all()
        would_expire = elapsed_s >= p.LOST_TIMEOUT_S and len(previous_boxes) > 0
        gate.clear_boxes(change.foreground, [*previous_boxes, *self._boxes])
        return not is_stationary or would_expire or int(change.foreground.sum()) >= p.SKIM_CHANGED_PIXELS
