"""Overlaps between the people in one frame, and their effect on each crop's quality and extent."""

from collections.abc import Sequence

import numpy as np

from reidkit.tracking import parameters as p
from reidkit.tracking.boxes import find_overlaps, is_at_edge
from reidkit.tracking.track import Box

MIN_QUALITY = 0.02
EDGE_ASPECTS, EDGE_QUALITIES = np.array([1, 2, 3.3, 5]), np.array([0.2, 0.7, 0.7, 0.1])
"""The quality factor for a box at the frame's edge, by its height over its width."""


class FrameLayout:
    """The detections of one frame. Each list has one item for each detection."""

    def __init__(
        self, boxes: Sequence[Box], scores: Sequence[float], width: int, height: int, occluded_boxes: Sequence[Box] = ()
    ) -> None:
        """`occluded_boxes` are the predicted boxes of undetected people. Their indices follow those of `boxes`."""
        self.boxes, self.scores = boxes, scores
        self.is_confident = [score >= p.CONFIDENT_SCORE for score in scores]
        self.is_at_edge = [is_at_edge(box, width, height) for box in boxes]
        self._overlaps = find_overlaps(boxes, [*boxes, *occluded_boxes])
        is_person = self.is_confident + [True] * len(occluded_boxes)
        self.neighbors = [
            [other for other, coverage in overlaps if coverage > p.OVERLAP_COVERAGE and is_person[other]]
            for overlaps in self._overlaps
        ]
        """The indices of the people whose boxes cover more than OVERLAP_COVERAGE of this box."""
        self.qualities = [self._compute_quality(index) for index in range(len(boxes))]
        """From 0 to 1: high for a large, confident detection that is neither occluded nor truncated by the edge."""

    def trim_occluded(self, index: int) -> Box:
        """The box, cut off at the shoulders of any person in front of its lower part."""
        left, top, right, bottom = box = self.boxes[index]
        trimmed_bottom = bottom
        for other_index, _ in self._overlaps[index]:
            if other_index < len(self.boxes) and self.is_confident[other_index]:
                other = self.boxes[other_index]
                shoulder_y = other[1] + p.HEAD_FRACTION * (other[3] - other[1])
                if (
                    _is_in_front(other, box)
                    and min(right, other[2]) - max(left, other[0]) > p.OCCLUDER_MIN_WIDTH * (right - left)
                    and p.MIN_UNOCCLUDED < (shoulder_y - top) / (bottom - top) < 1 - p.MIN_TRUNCATION
                ):
                    trimmed_bottom = min(trimmed_bottom, shoulder_y)
        return left, top, right, trimmed_bottom

    def _compute_quality(self, index: int) -> float:
        left, top, right, bottom = box = self.boxes[index]
        quality = min(self.scores[index] / p.FULL_SCORE, 1) ** 2 * min((bottom - top) / p.FULL_DETAIL_HEIGHT, 1)
        if self.is_at_edge[index]:
            quality *= float(np.interp((bottom - top) / (right - left), EDGE_ASPECTS, EDGE_QUALITIES))
        purity = 1.0
        for other_index, coverage in self._overlaps[index]:
            if other_index >= len(self.boxes):
                purity *= (1 - 0.8 * coverage) ** 2
            else:  # a person behind is visible only around the outline
                opacity = 1 if _is_in_front(self.boxes[other_index], box) else 0.4
                quality *= (1 - coverage * opacity * min(self.scores[other_index] / p.CONFIDENT_SCORE, 1)) ** 2
        return max(quality, MIN_QUALITY) * purity


def _is_in_front(box: Box, other: Box) -> bool:
    """The person whose box ends lower in the frame is nearer to the camera."""
    return box[3] > other[3] - 0.03 * (other[3] - other[1])
