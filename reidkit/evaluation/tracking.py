"""Scoring tracks against MOTChallenge's ground truth, by that benchmark's rules."""

import io
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np

from reidkit.datasets.sequences import MotSequence
from reidkit.errors import ReidkitError
from reidkit.evaluation.tracking_metrics import FrameOverlaps, compute_tracking_metrics, match_boxes
from reidkit.tracking.boxes import compute_iou

FRAME, ID, BOX, IS_SCORED, CLASS = 0, 1, slice(2, 6), 6, 7
PEDESTRIAN_CLASS, MAX_CLASS = 1, 13
DISTRACTOR_CLASSES = (2, 7, 8, 12)
"""A person on a vehicle, a static person, a distractor and a reflection."""
MOT20_DISTRACTOR_CLASSES = (*DISTRACTOR_CLASSES, 6)
"""MOT20 adds the non-motorised vehicle."""


def score_sequences(results: Mapping[MotSequence, Path]) -> dict[str, float]:
    """HOTA, IDF1 and MOTA in percent, over all sequences. Each one's results are a file in MOTChallenge's format."""
    return compute_tracking_metrics([_compute_overlaps(sequence, path) for sequence, path in results.items()])


def _compute_overlaps(sequence: MotSequence, results_path: Path) -> list[FrameOverlaps]:
    """A predicted box that matches a distractor counts neither way. Only 9-column ground truth has classes."""
    true_frames = _read_frames(sequence.truth_path, sequence.frame_count)
    is_mot20 = "MOT20" in sequence.truth_path.resolve().parents[1].name
    distractor_classes = MOT20_DISTRACTOR_CLASSES if is_mot20 else DISTRACTOR_CLASSES
    overlaps = []
    for truth, predictions in zip(true_frames, _read_frames(results_path, sequence.frame_count), strict=True):
        iou = compute_iou(_to_corners(truth[:, BOX]), _to_corners(predictions[:, BOX]))
        keep_true, keep_predicted = truth[:, IS_SCORED] != 0, np.ones(len(predictions), bool)
        if truth.shape[1] == 9:
            if not np.isin(truth[:, CLASS], range(1, MAX_CLASS + 1)).all():
                raise ReidkitError(f"{sequence.truth_path}: the class in column 8 must be from 1 to {MAX_CLASS}")
            rows, columns = match_boxes(iou)
            keep_predicted[columns] = ~np.isin(truth[rows, CLASS], distractor_classes)
            keep_true &= truth[:, CLASS] == PEDESTRIAN_CLASS
        true_ids, predicted_ids = truth[keep_true, ID].astype(int), predictions[keep_predicted, ID].astype(int)
        overlaps.append(FrameOverlaps(true_ids, predicted_ids, iou[np.ix_(keep_true, keep_predicted)]))
    return overlaps


def _to_corners(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _read_frames(path: Path, frame_count: int) -> list[np.ndarray]:
    """Each frame's rows, with the ids replaced by indices from 0."""
    text = path.read_text("utf-8-sig", "replace").replace(",", " ").replace(";", " ")
    try:
        rows = np.loadtxt(io.StringIO(text), ndmin=2) if text.strip() else np.empty((0, IS_SCORED + 1))
    except ValueError as error:
        raise ReidkitError(f"{path}: {str(error).partition(';')[0]}") from None
    if rows.shape[1] <= IS_SCORED or not np.isfinite(rows).all():
        raise ReidkitError(f"{path}: expected rows of numbers that start with 'frame,id,left,top,width,height,flag'")
    if len(invalid_frames := np.setdiff1d(rows[:, FRAME], np.arange(1, frame_count + 1))):
        raise ReidkitError(f"{path}: frame must be from 1 to seqLength ({frame_count}), got {invalid_frames[0]:g}")
    keys, key_counts = np.unique(rows[:, [FRAME, ID]], axis=0, return_counts=True)
    if len(duplicates := keys[key_counts > 1]):
        raise ReidkitError(f"{path}: frame {duplicates[0, 0]:g} has several boxes with id {duplicates[0, 1]:g}")
    rows = rows[np.argsort(rows[:, FRAME], kind="stable")]
    rows[:, ID] = np.unique(rows[:, ID], return_inverse=True)[1]
    return [rows[start:end] for start, end in pairwise(np.searchsorted(rows[:, FRAME], np.arange(1, frame_count + 2)))]
