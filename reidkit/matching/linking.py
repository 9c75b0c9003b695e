"""Constrained agglomerative clustering of tracks into identities, within and across cameras."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from reidkit.matching import parameters as p
from reidkit.matching.constraints import ConstrainedDisjointSet, build_constraints
from reidkit.matching.groups import Groups
from reidkit.matching.merging import Proposals, estimate_run_statistics, propose_merges
from reidkit.matching.neighbours import find_nearest_neighbours
from reidkit.matching.normalization import normalize_tracks
from reidkit.matching.reviews import ReviewConstraints
from reidkit.matching.scorer import Scorer
from reidkit.matching.table import TrackTable

MAX_ROUNDS = 30
MIN_MERGED_FRACTION = 0.002
"""Linking ends after a round that merges no more than this fraction of the groups."""


class IdentityAssignment(NamedTuple):
    """One entry for each row of each camera's table."""

    labels: np.ndarray
    """Equal for the tracks of one identity, and -1 for an unassigned track."""
    confidences: np.ndarray
    """For the track's identity, the probability of its least certain decision: a merge made, or a merge refused."""


def assign_identities(
    tables: Sequence[TrackTable], calibration: Mapping[str, Any], reviews: ReviewConstraints
) -> IdentityAssignment:
    """Like `link_tracks`, but a glimpse or a static object is unassigned, unless a review refers to it."""
    labels, confidences = cluster_tracks(tables, Scorer(calibration), reviews, p.MIN_LINK_PROBABILITY)
    keys, starts, ends, track_weights, displacements = (
        np.concatenate([getattr(table, column) for table in tables])
        for column in ("keys", "starts", "ends", "weights", "displacements")
    )
    durations, weights = np.bincount(labels, ends - starts), np.bincount(labels, track_weights)
    has_moved = np.bincount(labels, ~(displacements < p.MIN_DISPLACEMENT)) > 0  # NaN counts as movement
    # A track is embedded about once a second, so a low weight per second means that no crop was clear.
    is_clear = weights >= np.minimum(p.CLEAR_WEIGHT, p.MIN_WEIGHT * durations)
    is_reviewed = np.isin(keys, [*reviews.confirmed, *np.ravel(reviews.same + reviews.different)])
    is_person = (durations >= p.GLIMPSE_S) & (has_moved | is_clear) | (np.bincount(labels, is_reviewed) > 0)
    return IdentityAssignment(np.where(is_person[labels], labels, -1), confidences)


def link_tracks(tables: Sequence[TrackTable], calibration: Mapping[str, Any], reviews: ReviewConstraints) -> np.ndarray:
    """A label for each row of each camera's table, numbered consecutively from 0."""
    return cluster_tracks(tables, Scorer(calibration), reviews, p.MIN_LINK_PROBABILITY).labels


def cluster_tracks(
    tables: Sequence[TrackTable],
    scorer: Scorer,
    reviews: ReviewConstraints,
    min_probability: float,
    on_round: Callable[[np.ndarray, Proposals], None] | None = None,
) -> IdentityAssignment:
    """Every track gets a label. `on_round` receives each round's labels and proposals, to fit the scorer on."""
    tracks, (labels, cannot_link) = normalize_tracks(tables, scorer), build_constraints(tables, reviews)
    confidences, run = np.ones(len(labels)), None
    for _ in range(MAX_ROUNDS):
        groups = Groups(tracks, labels, cannot_link, scorer)
        neighbours = find_nearest_neighbours(groups.vectors, min(p.NEIGHBOUR_COUNT, groups.count))
        run = run or estimate_run_statistics(tracks, groups, neighbours, scorer)
        proposals = propose_merges(groups, neighbours, run, scorer)
        if on_round:
            on_round(labels, proposals)
        new_labels, probabilities = _apply_merges(groups, proposals, min_probability)
        labels, confidences = new_labels[labels], np.minimum(confidences, probabilities[labels])
        if groups.count - new_labels.max() - 1 <= MIN_MERGED_FRACTION * groups.count:
            break
    identity_confidences = np.ones(labels.max() + 1)
    np.minimum.at(identity_confidences, labels, confidences)
    is_refused = new_labels[proposals.sources] != new_labels[proposals.targets]
    for side in proposals.sources, proposals.targets:
        np.minimum.at(identity_confidences, new_labels[side[is_refused]], 1 - proposals.probabilities[is_refused])
    return IdentityAssignment(labels, identity_confidences[labels])


def _apply_merges(groups: Groups, proposals: Proposals, min_probability: float) -> tuple[np.ndarray, np.ndarray]:
    """Each group's new label, and the probability of its merge, or 1. Merges are not chained within a round."""
    sets, probabilities = ConstrainedDisjointSet(groups.count, groups.cannot_link), np.ones(groups.count)
    sources, targets = set(), set()
    order = np.argsort(-proposals.probabilities, kind="stable")[: (proposals.probabilities >= min_probability).sum()]
    for index in order.tolist():
        source, target = int(proposals.sources[index]), int(proposals.targets[index])
        if source not in targets and target not in sources and sets.join(source, target):
            sources.add(source)
            targets.add(target)
            probabilities[source] = proposals.probabilities[index]
    return sets.get_labels(), probabilities
