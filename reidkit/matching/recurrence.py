"""The prior odds that two tracks are one person, estimated for each run from how often its tracks recur."""

import numpy as np

from reidkit.matching import parameters as p

ITERATION_COUNT = 30


def to_indicators(shares_camera: np.ndarray, is_adjacent: np.ndarray) -> np.ndarray:
    """Which rates (last axis) apply to each pair: same camera, cross-camera, and an addition to each if adjacent.

    Tracks are adjacent if they are at most `ADJACENT_TRACKS` apart on a timeline.
    """
    return np.stack([shares_camera, ~shares_camera, shares_camera & is_adjacent, ~shares_camera & is_adjacent], -1)


def count_candidates(cameras: np.ndarray, timelines: np.ndarray) -> np.ndarray:
    """For each track, how many other tracks each rate of `to_indicators` applies to."""
    same_counts, timeline_counts = (np.bincount(labels)[labels] - 1 for labels in (cameras, timelines))
    adjacent_fractions = np.minimum(2 * p.ADJACENT_TRACKS / timeline_counts.clip(1), 1)
    adjacent_counts = adjacent_fractions * [same_counts, timeline_counts - same_counts]
    return np.column_stack([same_counts, len(cameras) - 1 - same_counts, *adjacent_counts])


def estimate_rates(likelihood_sums: np.ndarray, candidate_counts: np.ndarray) -> np.ndarray:
    """Each rate is the prior odds of one pair. They are estimated by expectation-maximization, with a gamma prior.

    Each track (rows) either has no match, or matches one candidate with odds proportional to that candidate's rate.
    `likelihood_sums` has the summed likelihood ratios of its candidates of each kind (columns).
    """
    prior_counts = candidate_counts.mean(axis=0).clip(1)
    rates = 0.5 / prior_counts
    for _ in range(ITERATION_COUNT):
        matches = rates * (likelihood_sums.T @ (1 / (1 + likelihood_sums @ rates)))
        exposures = candidate_counts.T @ (1 / (1 + candidate_counts @ rates))
        rates = (matches + 0.5) / (exposures + prior_counts)
    return rates
