"""Assigns detections to targets by the log odds of their motion and appearance."""

from collections.abc import Sequence
from math import exp, log, log1p, sqrt

import lap  # SciPy has the same solver, but importing scipy.optimize would slow every worker's start
import numpy as np

from reidkit.tracking import parameters as p
from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.kalman import Prediction
from reidkit.tracking.observations import Observation
from reidkit.tracking.target import Target
from reidkit.tracking.track import Box

MAX_ODDS = 1e3
MIN_MOTION_ODDS = -max(p.APPEARANCE_ODDS * p.NEUTRAL_DISTANCE, p.MOTION_BIAS)
"""No appearance makes a pair with lower motion odds positive, so such pairs are gated out."""

Candidates = list[dict[int, float]]
"""A sparse matrix: for each detection, the log odds by target index."""


def compute_motion_odds(predictions: Sequence[Prediction], boxes: Sequence[Box], scores: Sequence[float]) -> Candidates:
    """Log odds from position and size. Both follow Student's t distributions, since people turn and boxes jump."""
    detections: list[tuple[dict[int, float], float, float, float, float]] = [
        ({}, (left + right) / 2, (top + bottom) / 2, bottom - top, 2 * log(score))
        for (left, top, right, bottom), score in zip(boxes, scores, strict=True)
    ]
    for target_index, (predicted_x, predicted_y, _, predicted_height, variance) in enumerate(predictions):
        max_odds = p.MOTION_BIAS - log(variance)
        position_scale = 6 * variance * predicted_height * predicted_height
        size_scale = p.SIZE_VARIANCE * (1 + sqrt(variance))
        gate = position_scale * (exp((max_odds - MIN_MOTION_ODDS) / 4) - 1)
        for odds, x, y, height, score_odds in detections:
            dx, dy = x - predicted_x, y - predicted_y
            if (squared_distance := dx * dx + dy * dy) < gate:
                position_odds = -4 * log1p(squared_distance / position_scale)
                size_odds = -2.5 * log1p(log(height / predicted_height) ** 2 / size_scale)
                odds[target_index] = max_odds + position_odds + size_odds + score_odds
    return [detection[0] for detection in detections]


def compute_appearance_odds(
    target: Target, observation: Observation, is_confident: bool, scale: AppearanceScale
) -> float:
    distance = scale.compute_distance(target.compute_similarity(observation.vector))
    # Signs and poles get low-score boxes too, so a low-score box must resemble the target.
    if not is_confident and distance >= p.LOW_SCORE_MAX_DISTANCE:
        return -MAX_ODDS
    reliability = sqrt(min(target.weight, 1) * observation.quality)
    return p.APPEARANCE_ODDS * reliability * (p.NEUTRAL_DISTANCE - min(max(distance, 0), 1.5))


def assign_candidates(candidates: Candidates, target_count: int) -> dict[int, int]:
    """`assign_detections` for a sparse matrix: detection index -> target index."""
    greedy = {}
    for index, odds in enumerate(candidates):
        if odds and odds[best := max(odds, key=odds.__getitem__)] > 0:
            greedy[index] = best
    if len(set(greedy.values())) == len(greedy):  # optimal if no target is chosen twice
        return greedy
    matrix = np.zeros((target_count, len(candidates)))
    for index, odds in enumerate(candidates):
        for target_index, value in odds.items():
            matrix[target_index, index] = value
    return assign_detections(matrix)


def assign_detections(odds: np.ndarray) -> dict[int, int]:
    """Column -> row, for the assignment with the greatest total `odds`. Only pairs with positive odds are assigned."""
    if not odds.size:
        return {}
    costs = np.zeros((max(odds.shape),) * 2)
    np.minimum(-odds, 0, out=costs[: odds.shape[0], : odds.shape[1]])
    rows = lap.lapjv(costs, return_cost=False)[1].tolist()
    return {column: row for column, row in enumerate(rows) if costs[row, column] < 0}


def compute_margin(candidates: Candidates, index: int, target_index: int) -> float:
    """The odds of a pair minus those of the runner-up for the same target or the same detection."""
    runner_up, pair_candidates = -p.MOTION_BIAS, candidates[index]
    for other_index, odds in pair_candidates.items():
        if odds > runner_up and other_index != target_index:
            runner_up = odds
    for other in candidates:
        if target_index in other and other is not pair_candidates and other[target_index] > runner_up:
            runner_up = other[target_index]
    return pair_candidates[target_index] - runner_up
