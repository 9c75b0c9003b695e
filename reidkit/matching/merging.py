"""The probability that two groups of tracks are one person.

A pair's odds are the scorer's likelihood ratio times the run's recurrence rate. A second regression turns them into a
probability, given the competing candidates of both groups: a similarity that suffices among nine people does not among
ten thousand.
"""

from typing import NamedTuple

import numpy as np

from reidkit.matching import parameters as p
from reidkit.matching.groups import Groups
from reidkit.matching.normalization import NormalizedTracks
from reidkit.matching.recurrence import count_candidates, estimate_rates, to_indicators
from reidkit.matching.scorer import Features, Scorer, compute_sigmoid

MIN_PROPOSAL_ODDS = 0.05
"""Lower odds never lead to a merge, and are skipped to save time."""
MAX_EXPECTED_OVERLAPS = 10.0


class RunStatistics(NamedTuple):
    rates: np.ndarray
    """See `estimate_rates`."""
    return_probability: float
    """That a track's match, if any, is on the same camera."""
    match_excesses: np.ndarray
    """The mean `excess` feature of the run's matches: across cameras, and on one camera."""


class Proposals(NamedTuple):
    """The best merge for each group that has a candidate."""

    sources: np.ndarray
    targets: np.ndarray
    features: Features
    probabilities: np.ndarray


class _PairScores(NamedTuple):
    odds: np.ndarray
    """Without regard to cannot-link constraints."""
    llrs: np.ndarray
    rates: np.ndarray
    shared_camera_counts: np.ndarray
    expected_overlaps: np.ndarray


def estimate_run_statistics(
    tracks: NormalizedTracks, groups: Groups, neighbours: np.ndarray, scorer: Scorer
) -> RunStatistics:
    sources = np.arange(groups.count)[:, None]
    shares_camera = groups.compare_cameras(sources, neighbours)[0] > 0
    ratios = np.exp(groups.compute_llrs(sources, neighbours, shares_camera)) * ~groups.is_forbidden(sources, neighbours)
    indicators = to_indicators(shares_camera, groups.is_adjacent(sources, neighbours))
    counts = count_candidates(tracks.cameras[groups.first_rows], tracks.timelines[groups.first_rows])
    rates = estimate_rates((ratios[..., None] * indicators).sum(axis=1), counts)
    same_odds, cross_odds = (counts.mean(axis=0) * rates).reshape(2, 2).sum(axis=0)
    excesses, match_excesses = groups.build_features(sources, neighbours)["excess"], []
    prior_excess = scorer.predict("match_excess", {"intercept": 1.0})
    for mask in ~shares_camera, shares_camera:
        odds = ratios * (indicators @ rates) * mask
        weights = odds / (1 + odds.sum(axis=1, keepdims=True))
        total = (weights * excesses).sum() + p.MEAN_PRIOR_WEIGHT * prior_excess
        match_excesses.append(total / (weights.sum() + p.MEAN_PRIOR_WEIGHT))
    return RunStatistics(rates, same_odds / (1 + same_odds + cross_odds), np.array(match_excesses))


def _score_pairs(groups: Groups, run: RunStatistics, first: np.ndarray, second: np.ndarray) -> _PairScores:
    """A group with many tracks is likelier to get another. Never having co-occurred is evidence of one person."""
    shared_counts, overlaps = groups.compare_cameras(first, second)
    llrs, overlaps = groups.compute_llrs(first, second, shared_counts > 0), overlaps.clip(0, MAX_EXPECTED_OVERLAPS)
    terms = to_indicators(shared_counts > 0, groups.is_adjacent(first, second)) * run.rates
    max_sizes = np.maximum(groups.sizes[first], groups.sizes[second])
    rates = terms[..., :2].sum(axis=-1) + terms[..., 2:].sum(axis=-1) / max_sizes
    return _PairScores(rates * max_sizes * np.exp(llrs + overlaps), llrs, rates, shared_counts, overlaps)


def propose_merges(groups: Groups, neighbours: np.ndarray, run: RunStatistics, scorer: Scorer) -> Proposals:
    indices = np.arange(groups.count)[:, None]
    scores = _score_pairs(groups, run, indices, neighbours)
    odds = scores.odds * ~groups.is_forbidden(indices, neighbours)
    sources = np.flatnonzero(odds.max(axis=1) > MIN_PROPOSAL_ODDS)
    columns = odds[sources].argmax(axis=1)
    targets, best = neighbours[sources, columns], _PairScores(*(values[sources, columns] for values in scores))

    def sum_competitors(anchors: np.ndarray, partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The odds of the anchors' other candidates: of those that cannot link with the partner, and of the rest.

        A candidate counts less if it has less evidence than the partner, or is probably the partner's person.
        """
        competitors, partners = neighbours[anchors], partners[:, None]
        is_forbidden = groups.is_forbidden(competitors, partners)
        partner_odds = _score_pairs(groups, run, competitors, partners).odds
        weights = np.minimum(groups.weights[competitors] / groups.weights[partners].clip(1e-6), 1)
        weights *= (competitors != partners) / (1 + partner_odds * ~is_forbidden)
        return (odds[anchors] * weights * is_forbidden).sum(axis=1), (odds[anchors] * weights * ~is_forbidden).sum(
            axis=1
        )

    source_certain, source_possible = sum_competitors(sources, targets)
    target_certain, target_possible = sum_competitors(targets, sources)
    certain = source_certain + target_certain
    pair, shares_camera = groups.build_features(sources, targets), best.shared_camera_counts > 0
    match_excesses = run.match_excesses[shares_camera.astype(int)]
    densities = (scores.llrs * (neighbours != indices)).mean(axis=1)
    crowding = (densities[sources] + densities[targets]) / 2 - np.median(densities)
    features = {
        "intercept": 1.0,
        "evidence": best.llrs - np.log(groups.count),
        "log_prior": np.log(best.rates * groups.count),
        "expected_overlaps": best.expected_overlaps,
        # Where people return, a target has room for several groups.
        "competition": np.log1p(certain + source_possible + (1 - run.return_probability) * target_possible),
        "certain_competition": np.log1p(certain),
        # Unusually many close neighbours mean common clothes, above all where people do not return.
        "crowding": crowding,
        "crowding*no_return": crowding * (1 - run.return_probability),
        "separation": np.tanh(groups.compute_separations(sources, targets).max(axis=0)) * shares_camera,
        "match_excess": np.tanh(match_excesses),
        "shortfall": (match_excesses - pair["excess"]).clip(0),
        "log_return": np.log(run.return_probability + 1e-3) * best.shared_camera_counts.clip(0, 3),
        "small_camera": pair["small_camera"],
        "small_camera*evidence": pair["small_camera"] * (best.llrs - np.log(groups.count)),
        "few_people": pair["few_people"],
        "low_evidence": pair["low_evidence"],
    }
    return Proposals(sources, targets, features, compute_sigmoid(scorer.predict("merge", features)))
