"""HOTA (Luiten et al., IJCV 2021), IDF1 (Ristani et al., 2016) and MOTA (Bernardin and Stiefelhagen, 2008).

The tests hold each to the value that TrackEval, MOTChallenge's own scorer, gives.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

TOLERANCE = np.finfo(float).eps
MIN_IOU = 0.5
HOTA_THRESHOLDS = np.arange(0.05, 0.99, 0.05)
CONTINUITY_BONUS = 1000
"""MOTA keeps the previous frame's pairs wherever their IoU allows it."""


class FrameOverlaps(NamedTuple):
    """One frame's boxes. The ids are indices that count from 0 within a sequence."""

    true_ids: np.ndarray
    predicted_ids: np.ndarray
    iou: np.ndarray
    """A row for each true box, and a column for each predicted one."""


def compute_tracking_metrics(sequences: Sequence[Sequence[FrameOverlaps]]) -> dict[str, float]:
    """In percent, with the counts of all sequences pooled."""
    true_count = sum(len(frame.true_ids) for frames in sequences for frame in frames)
    predicted_count = sum(len(frame.predicted_ids) for frames in sequences for frame in frames)
    box_count = true_count + predicted_count
    match_counts, association_sums = np.sum([_sum_hota_terms(frames) for frames in sequences], axis=0)
    clear_match_count, switch_count = np.sum([_count_clear_matches(frames) for frames in sequences], axis=0)
    false_positive_count = predicted_count - clear_match_count
    metrics = {
        "HOTA": np.sqrt(association_sums / np.maximum(1, box_count - match_counts)).mean(),
        "IDF1": 2 * sum(map(_count_identity_matches, sequences)) / max(1, box_count),
        "MOTA": (clear_match_count - false_positive_count - switch_count) / max(1, true_count),
    }
    return {name: 100 * float(value) for name, value in metrics.items()}


def match_boxes(iou: np.ndarray, bonus: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the best assignment among the pairs that reach MIN_IOU."""
    scores = np.where(iou >= MIN_IOU - TOLERANCE, iou + bonus, 0)
    rows, columns = linear_sum_assignment(-scores)
    is_match = scores[rows, columns] > 0
    return rows[is_match], columns[is_match]


def _count_boxes_by_id(frames: Sequence[FrameOverlaps]) -> tuple[np.ndarray, np.ndarray]:
    no_ids = np.empty(0, int)
    return (
        np.bincount(np.concatenate([no_ids, *(frame.true_ids for frame in frames)])),
        np.bincount(np.concatenate([no_ids, *(frame.predicted_ids for frame in frames)])),
    )


def _sum_hota_terms(frames: Sequence[FrameOverlaps]) -> np.ndarray:
    """For each of HOTA_THRESHOLDS: the count of matches (row 0) and the sum of their association scores (row 1)."""
    pair_lengths = np.add.outer(*_count_boxes_by_id(frames))
    soft_counts = np.zeros(pair_lengths.shape)
    for true_ids, predicted_ids, iou in frames:
        normalizers = iou.sum(axis=0) + iou.sum(axis=1, keepdims=True) - iou
        soft_counts[np.ix_(true_ids, predicted_ids)] += iou / np.maximum(normalizers, TOLERANCE)
    alignment = soft_counts / np.maximum(pair_lengths - soft_counts, TOLERANCE)

    match_counts = np.zeros((len(HOTA_THRESHOLDS), *pair_lengths.shape), np.int32)
    for true_ids, predicted_ids, iou in frames:
        rows, columns = linear_sum_assignment(-alignment[np.ix_(true_ids, predicted_ids)] * iou)
        is_match = iou[rows, columns] >= HOTA_THRESHOLDS[:, None] - TOLERANCE
        match_counts[:, true_ids[rows], predicted_ids[columns]] += is_match
    association_scores = match_counts / np.maximum(1, pair_lengths - match_counts)
    return np.array([match_counts.sum(axis=(1, 2)), (match_counts * association_scores).sum(axis=(1, 2))])


def _count_identity_matches(frames: Sequence[FrameOverlaps]) -> int:
    """The boxes that match under the best one-to-one assignment of true ids to predicted ids."""
    match_counts = np.zeros([len(counts) for counts in _count_boxes_by_id(frames)], int)
    for true_ids, predicted_ids, iou in frames:
        match_counts[np.ix_(true_ids, predicted_ids)] += iou >= MIN_IOU
    return int(match_counts[linear_sum_assignment(-match_counts)].sum())


def _count_clear_matches(frames: Sequence[FrameOverlaps]) -> tuple[int, int]:
    """The counts of matches and of identity switches."""
    match_count = switch_count = 0
    latest_pairs: dict[int, int] = {}
    previous_pairs: dict[int, int] = {}
    for true_ids, predicted_ids, iou in frames:
        if not iou.size:
            continue
        previous_ids = np.array([previous_pairs.get(true_id, -1) for true_id in true_ids])
        rows, columns = match_boxes(iou, CONTINUITY_BONUS * (previous_ids[:, None] == predicted_ids))
        previous_pairs = dict(zip(true_ids[rows], predicted_ids[columns], strict=True))
        match_count += len(rows)
        switch_count += sum(latest_pairs.get(true_id, new_id) != new_id for true_id, new_id in previous_pairs.items())
        latest_pairs |= previous_pairs
    return match_count, switch_count
