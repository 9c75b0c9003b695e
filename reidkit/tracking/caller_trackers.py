"""One tracker for each kind of input that a program may supply: frames, boxes too, or track ids too."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from reidkit.media.frame import Frame
from reidkit.runtime.runner import Runner
from reidkit.tracking import parameters as p
from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.association import assign_detections
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.external import ExternalTracker, clip_box, is_usable_box
from reidkit.tracking.observations import observe_boxes
from reidkit.tracking.pipeline import TrackingOptions, TrackingPipeline
from reidkit.tracking.target import Target
from reidkit.tracking.track import NO_OFFSET, Box, Track
from reidkit.tracking.tracker import Tracker
from reidkit.tracking.view_pipeline import LIVE_PATH_ROWS

TrackId = int | str
UNTRACKED = -1
"""The track number, and the id, of a box that belongs to no track."""
FIRST_ALLOCATED_NUMBER = 10**9
"""Tracks are numbered from here if their id is a string, is too large, or has been used before."""
MIN_PREDICTED_IOU = 0.5
"""Between samples, a box continues the track whose predicted box it overlaps this much. Any other forces a sample."""


class TrackerOutput(NamedTuple):
    tracks: list[Track]
    """Those that have ended, or have a new observation."""
    visible: list[tuple[int, Box]]
    """Track numbers and boxes: one for each supplied box, in order."""


class CallerTracker(Protocol):
    """Until `close`, frames must have one size and ascending times."""

    def update(self, frame: Frame, boxes: Sequence[Box], track_ids: Sequence[TrackId]) -> TrackerOutput: ...

    def close(self) -> list[Track]: ...


class FrameTracker:
    """Detects and tracks."""

    def __init__(self, detector: Runner, embedder: Runner, options: TrackingOptions) -> None:
        self._pipeline = TrackingPipeline(detector, embedder, options)

    def update(self, frame: Frame, boxes: Sequence[Box], track_ids: Sequence[TrackId]) -> TrackerOutput:
        tracks = self._pipeline.update(frame)
        self._pipeline.compress_images()
        return TrackerOutput(tracks, list(self._pipeline.get_visible_boxes().items()))

    def close(self) -> list[Track]:
        return self._pipeline.close()


class BoxTracker:
    """Tracks the supplied boxes, each of which is taken to be a person. It runs no detector."""

    def __init__(self, embedder: Runner, options: TrackingOptions) -> None:
        self._embedder, self._options, self._scale = embedder, options, AppearanceScale(embedder.card)
        self._tracker, self._numbers = Tracker(self._scale, options.crops), count(1)

    def update(self, frame: Frame, boxes: Sequence[Box], track_ids: Sequence[TrackId]) -> TrackerOutput:
        limits, tracks = (self._options.min_height, self._options.ignore), []
        indices = [index for index, box in enumerate(boxes) if is_usable_box(box, frame, *limits)]
        clipped_boxes = [clip_box(boxes[index], frame) for index in indices]
        targets = self._find_targets(frame, clipped_boxes)
        if frame.time - self._tracker.time >= p.STEP_S or len(targets) < len(indices):
            tracks = self._sample_frame(frame, clipped_boxes)
            targets = self._find_targets(frame, clipped_boxes)
        numbers = {indices[index]: self._assign_number(target) for index, target in sorted(targets.items())}
        return TrackerOutput(tracks, [(numbers.get(index, UNTRACKED), box) for index, box in enumerate(boxes)])

    def close(self) -> list[Track]:
        tracks = self._emit_tracks(self._tracker.expire_targets(math.inf), closed=True)
        self._tracker = Tracker(self._scale, self._options.crops)
        return tracks

    def _find_targets(self, frame: Frame, boxes: list[Box]) -> dict[int, Target]:
        """By index in `boxes`, the target of the latest sample that it continues."""
        targets = [target for target in self._tracker.targets if target.end == self._tracker.time]
        if not (targets and boxes):
            return {}
        predictions = [target.predict_box(frame.time - target.end, NO_OFFSET) for target in targets]
        pairs = assign_detections(compute_iou(np.array(predictions), np.array(boxes)) - MIN_PREDICTED_IOU)
        return {index: targets[target_index] for index, target_index in pairs.items()}

    def _sample_frame(self, frame: Frame, boxes: list[Box]) -> list[Track]:
        tracks = self._emit_tracks(self._tracker.expire_targets(frame.time), closed=True)
        self._tracker.update(frame, boxes, [1.0] * len(boxes), partial(observe_boxes, self._embedder, frame))
        for target in self._tracker.targets:
            target.archive_points(LIVE_PATH_ROWS)
            target.compress_images()
        observed_targets = [
            target
            for target in self._tracker.targets
            if target.observations[-1].time == frame.time and target.end - target.start >= p.EMIT_DELAY_S
        ]
        return tracks + self._emit_tracks(observed_targets, closed=False)

    def _emit_tracks(self, targets: list[Target], closed: bool) -> list[Track]:
        for target in targets:
            self._assign_number(target)
            target.is_emitted = True
        return [target.to_track(closed, self._scale) for target in targets]

    def _assign_number(self, target: Target) -> int:
        target.number = target.number or next(self._numbers)
        return target.number


class IdTracker:
    """Follows the supplied track ids. An id that returns after `timeout_s` starts a new track: trackers reuse ids."""

    def __init__(self, embedder: Runner, options: TrackingOptions, timeout_s: float) -> None:
        self.ids_by_number: dict[int, TrackId] = {}
        self._tracker = ExternalTracker(embedder, options.crops, options.min_height, options.ignore)
        self._timeout_s, self._allocated_numbers = timeout_s, count(FIRST_ALLOCATED_NUMBER)
        self._open_numbers: dict[TrackId, int] = {}
        self._latest_times: dict[TrackId, float] = {}

    def update(self, frame: Frame, boxes: Sequence[Box], track_ids: Sequence[TrackId]) -> TrackerOutput:
        expired_ids = [track_id for track_id, time in self._latest_times.items() if frame.time - time > self._timeout_s]
        tracks = self._close_tracks(expired_ids)
        visible = [(self._assign_number(track_id, frame), box) for track_id, box in zip(track_ids, boxes, strict=True)]
        for number in self._tracker.update(frame, {number: box for number, box in visible if number != UNTRACKED}):
            self._tracker.compress_track(number, LIVE_PATH_ROWS)
            tracks.append(self._tracker.get_track(number))
        return TrackerOutput(tracks, visible)

    def close(self) -> list[Track]:
        return self._close_tracks(list(self._latest_times))

    def _close_tracks(self, track_ids: Iterable[TrackId]) -> list[Track]:
        numbers = []
        for track_id in track_ids:
            numbers.append(self._open_numbers.pop(track_id))
            del self._latest_times[track_id]
        return self._tracker.close_tracks(numbers)

    def _assign_number(self, track_id: TrackId, frame: Frame) -> int:
        if track_id == UNTRACKED:
            return UNTRACKED
        if track_id not in self._open_numbers:
            if isinstance(track_id, int) and track_id < FIRST_ALLOCATED_NUMBER and track_id not in self.ids_by_number:
                number = track_id
            else:
                number = next(self._allocated_numbers)
            self._open_numbers[track_id], self.ids_by_number[number] = number, track_id
        self._latest_times[track_id] = frame.time
        return self._open_numbers[track_id]
