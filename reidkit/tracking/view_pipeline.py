"""Converts the frames of one view to tracks: sampling, the motion gate, detection and tracking."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from reidkit.media.frame import Frame
from reidkit.runtime.runner import Runner
from reidkit.tracking import parameters as p
from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.background import BackgroundModel
from reidkit.tracking.boxes import is_mostly_outside
from reidkit.tracking.camera_motion import CameraMotion
from reidkit.tracking.detector import Detections, TiledDetector, cut_tiles
from reidkit.tracking.falls import FallRecovery
from reidkit.tracking.motion import Change, MotionGate, create_gated_detector
from reidkit.tracking.observations import observe_boxes
from reidkit.tracking.target import Target
from reidkit.tracking.track import Box, Offset, Track
from reidkit.tracking.tracker import Tracker

LIVE_PATH_ROWS = 200


class ViewContext(NamedTuple):
    """What the views of one source share."""

    detector: Runner
    embedder: Runner
    min_height: int | None
    crop_count: int
    is_live: bool
    track_numbers: Iterator[int]


class _Stages(NamedTuple):
    """The parts that depend on the frame size."""

    gate: MotionGate
    detector: TiledDetector
    camera: CameraMotion

    @classmethod
    def create(cls, runner: Runner, frame: Frame, min_height: int | None) -> "_Stages":
        gate, detector = create_gated_detector(runner, frame, min_height)
        return cls(gate, detector, CameraMotion(gate, detector.min_height))


class ViewPipeline:
    """Until `close`, its frames must have one size and ascending times. Boxes are in the view's pixels."""

    def __init__(self, context: ViewContext) -> None:
        self.scene = BackgroundModel()
        self.is_ignored: Callable[[Box], bool] = lambda box: False
        self._context, self._scale = context, AppearanceScale(context.embedder.card)
        fall_recovery = FallRecovery(context.detector, context.embedder, self._scale)
        self._tracker = Tracker(self._scale, context.crop_count, fall_recovery)
        self._stages: _Stages | None = None
        self._latest_frame: Frame | None = None
        self._sample_time = self._emit_time = -math.inf
        self._pending: tuple[Frame, Offset, Change, Future[Detections] | None] | None = None
        self._is_stable = False
        self._emitted_weights: dict[Target, float] = {}

    def update(self, frame: Frame, executor: Executor | None, is_overloaded: bool) -> list[Track]:
        """With an `executor`, the detector processes this frame while the tracker processes the previous one."""
        self._latest_frame, elapsed_s = frame, frame.time - self._sample_time
        self._stages = self._stages or _Stages.create(self._context.detector, frame, self._context.min_height)
        gate, detector, camera = self._stages
        camera.update(frame)
        if elapsed_s < (p.STABLE_STEP_S if self._is_stable or is_overloaded else p.STEP_S):
            return []
        self._sample_time = frame.time
        change = gate.detect_change(frame, self._tracker.needs_detection or elapsed_s > p.LOST_TIMEOUT_S)
        tile_images = cut_tiles(frame, change.tiles)
        if not executor:
            detections = detector.detect(tile_images, change.masks) if tile_images else None
            return self._track_frame(frame, camera.offset, change, detections) + self._emit_open_tracks()
        future = executor.submit(detector.detect, tile_images, change.masks) if tile_images else None
        tracks = self._track_pending_frame()
        self._pending = frame, camera.offset, change, future
        return tracks

    def get_visible_boxes(self) -> dict[int, Box]:
        """Each person's box in the latest frame, extrapolated from their last detection, by track number."""
        if not ((frame := self._latest_frame) and self._stages):
            return {}
        boxes = {}
        for target in self._tracker.targets:
            missed_s = self._tracker.time - target.end
            is_lost = missed_s > (0 if target.points[-1].is_at_edge else p.VISIBLE_TIMEOUT_S)
            if not is_lost and (target.is_emitted or not target.is_static_object):
                left, top, right, bottom = target.predict_box(frame.time - target.end, self._stages.camera.offset)
                box = max(left, 0.0), max(top, 0.0), min(right, float(frame.width)), min(bottom, float(frame.height))
                if box[2] > box[0] and box[3] > box[1]:
                    boxes[self._assign_number(target)] = box
        return boxes

    def compress_images(self) -> None:
        for target in self._tracker.targets:
            target.compress_images()

    def close(self) -> list[Track]:
        """End every track. More frames may follow, as after a camera's reconnection."""
        tracks = self._track_pending_frame()
        if self._stages and self._latest_frame and self._latest_frame.time > self._sample_time:
            self._tracker.offset = self._stages.camera.offset
            self._tracker.repeat_boxes(self._latest_frame, extrapolate=True)
        tracks += self._emit_closed_tracks(math.inf)
        self._stages, self._latest_frame, self._is_stable = None, None, False
        self._sample_time = self._emit_time = -math.inf
        return tracks

    def _track_pending_frame(self) -> list[Track]:
        if not self._pending:
            return []
        (frame, offset, change, future), self._pending = self._pending, None
        return self._track_frame(frame, offset, change, future.result() if future else None)

    def _track_frame(self, frame: Frame, offset: Offset, change: Change, detections: Detections | None) -> list[Track]:
        """`detections` is None if the frame has not changed."""
        assert self._stages
        gate, _, camera = self._stages
        tracks, self._tracker.offset = self._emit_closed_tracks(frame.time), offset
        if detections is None:
            self._tracker.repeat_boxes(frame)
        else:
            scored_boxes = list(zip(detections.boxes.tolist(), detections.scores.tolist(), strict=True))
            confident_boxes = [box for box, score in scored_boxes if score >= p.CONFIDENT_SCORE]
            gate.update_thresholds(change, confident_boxes)
            camera.check_for_motion(change, confident_boxes)
            self.scene.add_frame(frame, confident_boxes)
            scored_boxes = [
                (box, score)
                for box, score in scored_boxes
                if not (is_mostly_outside(box, frame.width) or self.is_ignored(box))
            ]
            boxes, scores = [tuple(box) for box, _ in scored_boxes], [score for _, score in scored_boxes]
            self._tracker.update(frame, boxes, scores, partial(observe_boxes, self._context.embedder, frame))
        for target in self._tracker.targets:
            target.archive_points(LIVE_PATH_ROWS if self._context.is_live else math.inf)
        starts = [] if self._context.is_live else [target.start for target in self._tracker.targets]
        camera.discard_history(min(starts, default=frame.time))
        self._is_stable = self._tracker.is_stable(frame)
        return tracks

    def _emit_open_tracks(self) -> list[Track]:
        """The open tracks with a new observation. A new target waits EMIT_DELAY_S, since it may join an older one."""
        targets = [
            target
            for target in self._tracker.targets
            if target.end - target.start >= p.EMIT_DELAY_S
            and self._emitted_weights.get(target) != target.weight
            and _is_person(target)
        ]
        has_new_evidence = any(
            abs(target.weight - self._emitted_weights.get(target, 0)) > p.EMIT_MIN_WEIGHT_CHANGE * target.weight
            for target in targets
        )
        if not (targets and (has_new_evidence or self._sample_time - self._emit_time >= p.EMIT_INTERVAL_S)):
            return []
        self._emit_time = self._sample_time
        self._emitted_weights.update({target: target.weight for target in targets})
        return [self._emit_track(target, closed=False) for target in targets]

    def _emit_closed_tracks(self, time: float) -> list[Track]:
        targets = self._tracker.expire_targets(time)
        for target in targets:
            self._emitted_weights.pop(target, None)
        return [self._emit_track(target, closed=True) for target in targets if _is_person(target)]

    def _emit_track(self, target: Target, closed: bool) -> Track:
        self._assign_number(target)
        target.is_emitted = True
        track = target.to_track(closed, self._scale)
        if self._context.is_live or not self._stages:
            return track
        return replace(track, path=self._stages.camera.densify_path(track.path))

    def _assign_number(self, target: Target) -> int:
        target.number = target.number or next(self._context.track_numbers)
        return target.number


def _is_person(target: Target) -> bool:
    is_single_detection = len(target.points) == 1 and target.weight < p.SINGLE_DETECTION_MIN_WEIGHT
    is_fragment = target.end - target.start < p.SHORT_TRACK_S and target.weight < p.SHORT_TRACK_MIN_WEIGHT
    return target.is_emitted or not (is_single_detection or is_fragment or target.is_static_object or target.is_shadow)
