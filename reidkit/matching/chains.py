"""Track chains: tracks that continue across the boundary between two recordings, or between segments of one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reidkit.matching import parameters as p
from reidkit.runtime.calibration import interpolate_crop_cosine
from reidkit.tracking.association import assign_detections
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.track import Track, interpolate_boxes


def find_continuations(
    ending: Sequence[Track],
    starting: Sequence[Track],
    boundary_s: float,
    calibration: Mapping[str, Any],
    certain: bool = False,
) -> list[tuple[int, int]]:
    """Pairs of indices in `ending` and `starting` that are one chain. The earlier recording ends at `boundary_s`.

    Unless it is `certain` that the recordings are consecutive, that needs several people at matching positions, or
    else a high similarity: at a door, everyone stands at the same position.
    """
    if not (ending and starting):
        return []
    ious = np.array([_compute_predicted_ious(track, starting, boundary_s) for track in ending])
    cosines = np.stack([track.vector for track in ending]) @ np.stack([track.vector for track in starting]).T
    aligned_count = len(assign_detections(ious - p.MIN_PROOF_IOU))
    certain = certain or aligned_count >= max(2, min(len(ending), len(starting)) / 2)
    min_cosine = interpolate_crop_cosine(calibration, p.MIN_CHAIN_SIMILARITY if certain else 1)
    scores = np.where((ious > p.MIN_CHAIN_IOU) & (cosines > min_cosine), ious + cosines, 0)
    return sorted((row, column) for column, row in assign_detections(scores).items())


def _compute_predicted_ious(track: Track, starting: Sequence[Track], boundary_s: float) -> np.ndarray:
    """The IoU of the first box of each of `starting` with `track`'s box, extrapolated to that time."""
    end = track.path[-1, 1]
    previous, last = interpolate_boxes(track.path, np.array([end - 1, end]))
    velocity = np.tile(((last - previous)[:2] + (last - previous)[2:]) / 2, 2)
    predicted = last + np.array([[boundary_s - end + other.start] for other in starting]) * velocity
    return np.diag(compute_iou(predicted, np.stack([other.path[0, 2:] for other in starting])))
