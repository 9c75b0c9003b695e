"""Scoring a detector."""

from collections.abc import Iterable, Sequence

import numpy as np

from reidkit.media.frame import Frame
from reidkit.runtime.runner import Runner
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.detector import TiledDetector

MIN_SCORE = 0.01
"""Lower than in matching, so that the whole precision-recall curve is measured."""


def score_detector(runner: Runner, scenes: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """AP50 over (RGB image, true boxes in pixels), with the scaling, tiles and NMS that matching uses."""
    detections, truth = [], []
    for image, boxes in scenes:
        frame = Frame.from_array(image, 0, 0.0)
        detections.append(TiledDetector(runner, frame.width, frame.height, min_score=MIN_SCORE)(frame))
        truth.append(boxes)
    return compute_average_precision(detections, truth)


def compute_average_precision(
    detections: Sequence[tuple[np.ndarray, np.ndarray]], truth: Sequence[np.ndarray], min_iou: float = 0.5
) -> float:
    """The area under the interpolated precision-recall curve, in percent.

    For each image, `detections` has (boxes, scores) after NMS, and `truth` has boxes in the same units. From the best
    score down, a box is matched with the unmatched true box that it overlaps most.
    """
    true_positive_flags, confidences = [], []
    for (boxes, scores), true_boxes in zip(detections, truth, strict=True):
        order = np.argsort(-scores, kind="stable")
        ious = compute_iou(boxes.reshape(-1, 4)[order], true_boxes.reshape(-1, 4))
        is_true_positive = np.zeros(len(order), bool)
        for index in np.flatnonzero((ious >= min_iou).any(1)):
            best_index = ious[index].argmax()
            if ious[index, best_index] >= min_iou:
                is_true_positive[index], ious[:, best_index] = True, -1
        true_positive_flags.append(is_true_positive)
        confidences.append(scores[order])
    if not (true_count := sum(map(len, truth))):
        return 0.0
    is_true_positive = np.concatenate(true_positive_flags)[np.argsort(-np.concatenate(confidences), kind="stable")]
    precision = is_true_positive.cumsum() / np.arange(1, len(is_true_positive) + 1)
    return float(100 * np.maximum.accumulate(precision[::-1])[::-1][is_true_positive].sum() / true_count)
