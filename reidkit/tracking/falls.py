"""Finds people who have fallen. The detector knows only upright people, so it is given rotated windows."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from reidkit.media.frame import Frame
from reidkit.media.photo import resize_image
from reidkit.runtime.card import PADDING
from reidkit.runtime.runner import Runner, WindowRunner
from reidkit.tracking import parameters as p
from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.boxes import find_overlaps, round_box, transpose_box
from reidkit.tracking.observations import observe_boxes
from reidkit.tracking.occlusion import FrameLayout
from reidkit.tracking.target import Point, Target
from reidkit.tracking.track import Box, Offset

QUARTER_TURNS = 1, -1
WINDOW_SIZE = 256, 160
"""The input's width and height for a `WindowRunner`. A person is then 67 pixels tall."""


class LyingDetection(NamedTuple):
    box: Box
    score: float
    quarter_turns: int
    """The counterclockwise rotation, as for `np.rot90`, that makes the person upright."""


class FallRecovery:
    """Extends a target that has no detection, if a lying person with its appearance is where it vanished."""

    def __init__(self, detector: Runner, embedder: Runner, scale: AppearanceScale) -> None:
        self._detector, self._embedder, self._scale = detector, embedder, scale

    def recover_target(self, target: Target, frame: Frame, offset: Offset, layout: FrameLayout) -> bool:
        """Returns whether `target` has been extended to `frame`."""
        if not _is_search_due(target, frame.time, offset, layout):
            return False
        target.fall_search_time = frame.time
        for box, score, quarter_turns in detect_lying_person(self._detector, frame, target.predict_box(0, offset)):
            qualities = FrameLayout([transpose_box(box)], [score], frame.width, frame.height).qualities
            (observation,) = observe_boxes(self._embedder, frame, [box], qualities, quarter_turns)
            if self._scale.compute_distance(target.compute_similarity(observation.vector)) < p.NEUTRAL_DISTANCE:
                target.extend([Point(frame.index, frame.time, box, score, False, False, offset, True)], [observation])
                return True
        return False


def _is_search_due(target: Target, time: float, offset: Offset, layout: FrameLayout) -> bool:
    """A search costs a detector call, so there is none if an exit or an occlusion explains the missing detection."""
    last_point = target.points[-1]
    if last_point.is_lying:
        return True
    if last_point.is_at_edge or target.weight < p.STABLE_MIN_WEIGHT or target.occlusion_start == target.end:
        return False
    boxes = list(compress(layout.boxes, layout.is_confident))
    upright_boxes = [box for box in boxes if not is_horizontal(box)]
    (overlaps,) = find_overlaps([target.predict_box(time - target.end, offset)], upright_boxes)
    if sum(coverage for _, coverage in overlaps) > p.OVERLAP_COVERAGE:
        target.occlusion_start = target.end
        return False
    is_interval_over = time - max(target.end, target.fall_search_time) >= p.FALL_SEARCH_INTERVAL_S
    # A horizontal box would start another track, so it triggers a search at once.
    return (is_interval_over or len(upright_boxes) < len(boxes)) and not target.is_static_object


def detect_lying_person(detector: Runner, frame: Frame, last_box: Box) -> list[LyingDetection]:
    """For each rotation, the best horizontal person near `last_box` and of its size, by descending score."""
    left, top, right, bottom = last_box
    length, center_x = max(right - left, bottom - top), (left + right) / 2
    reach_x, reach_y = p.FALL_REACH * length, p.FALL_REACH * length * 2 / 3
    search_box = center_x - reach_x, bottom - reach_y * 4 / 3, center_x + reach_x, bottom + reach_y * 2 / 3
    window = round_box(search_box, frame.width, frame.height)
    crop, card = frame.crop_rgb(window), detector.card
    # Both rotations share one input image, side by side.
    input_width, input_height = WINDOW_SIZE if isinstance(detector, WindowRunner) else (card.width, card.height)
    half_width = input_width // 2
    scale = min(input_height / crop.shape[1], half_width / crop.shape[0])
    height, width = max(int(crop.shape[0] * scale), 1), max(int(crop.shape[1] * scale), 1)
    crop, image = resize_image(crop, height, width), np.full((input_height, input_width, 3), PADDING, np.uint8)
    for index, quarter_turns in enumerate(QUARTER_TURNS):
        image[:width, index * half_width : index * half_width + height] = np.rot90(crop, quarter_turns)
    if isinstance(detector, WindowRunner):
        boxes, scores = detector.run_window(image)
    else:
        (boxes,), (scores,) = detector(image[None])
    detections: dict[int, LyingDetection] = {}
    for index in sorted(np.flatnonzero(scores >= p.CONFIDENT_SCORE).tolist(), key=lambda index: -scores[index]):
        x0, y0, x1, y1 = boxes[index].tolist()
        if x0 + x1 < 2 * half_width:
            quarter_turns, unrotated = 1, (width - y1, x0, width - y0, x1)
        else:
            quarter_turns, unrotated = -1, (y0, height + half_width - x1, y1, height + half_width - x0)
        box = _map_to_frame(unrotated, window, scale)
        if is_horizontal(box) and abs(np.log((box[2] - box[0]) / length)) < np.log(p.FALL_SIZE_RATIO):
            detections.setdefault(quarter_turns, LyingDetection(box, float(scores[index]), quarter_turns))
    return list(detections.values())


def is_horizontal(box: Box) -> bool:
    return box[2] - box[0] > p.LYING_MIN_ASPECT * (box[3] - box[1]) > 0


def _map_to_frame(box: Sequence[float], window: Box, scale: float) -> Box:
    left, top, right, bottom = window
    return (
        max(left + box[0] / scale, left),
        max(top + box[1] / scale, top),
        min(left + box[2] / scale, right),
        min(top + box[3] / scale, bottom),
    )
