"""Before naming, tracks that are almost certainly one person pool their evidence."""

from dataclasses import replace

import numpy as np

from reidkit.gallery.loading import Gallery
from reidkit.matching import parameters as p
from reidkit.matching.constraints import build_constraints
from reidkit.matching.linking import cluster_tracks
from reidkit.matching.reviews import ReviewConstraints
from reidkit.matching.scorer import Scorer
from reidkit.matching.table import TrackTable
from reidkit.runtime.calibration import interpolate_crop_cosine
from reidkit.vectors import l2_normalize, sum_groups

MAX_LINKED_COUNT, MAX_LINKED_FRACTION = 600, 0.05
"""To bound the time, only the larger of these is linked: the tracks that are most similar to the gallery."""
BLOCK_SIZE = 512


def pool_evidence(tracks: TrackTable, gallery: Gallery, reviews: ReviewConstraints) -> TrackTable:
    """Each track with the centroid of its identity as its vector, its chain's weight, and its pool in `chain_ids`."""
    labels = np.arange(len(tracks))
    if (tracks.chain_ids != tracks.keys).any():
        labels = build_constraints([tracks], ReviewConstraints(different=reviews.different))[0]
    chain_labels, weights = labels.copy(), np.bincount(labels, tracks.weights)[labels]
    rows = _select_nearest(tracks.vectors, gallery)
    scorer = Scorer(gallery.calibration)
    labels[rows] = len(tracks) + cluster_tracks([tracks.take(rows)], scorer, reviews, p.MIN_POOLING_PROBABILITY).labels
    labels = np.unique(2 * labels + tracks.is_gray, return_inverse=True)[1]
    chain_labels, vectors = 2 * chain_labels + tracks.is_gray, tracks.vectors.copy()
    if (is_grouped := (np.bincount(labels)[labels] > 1) | (np.bincount(chain_labels)[chain_labels] > 1)).any():
        groupings = (np.unique(groups[is_grouped], return_inverse=True)[1] for groups in (chain_labels, labels))
        vectors[is_grouped] = _pool_vectors(tracks.take(is_grouped), gallery, *groupings)
    return replace(tracks, vectors=vectors, weights=weights, chain_ids=labels)


def _pool_vectors(tracks: TrackTable, gallery: Gallery, chain_labels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    evidence = tracks.vectors * tracks.weights[:, None].astype(np.float32)
    chains, pools = (sum_groups(evidence, groups)[groups] for groups in (chain_labels, labels))
    # A wrongly linked look-alike is less similar to the rest of its pool than two crops of one person are.
    cosines = np.einsum("td,td->t", l2_normalize(chains), l2_normalize(pools - chains))
    is_pooled = cosines[:, None] >= interpolate_crop_cosine(gallery.calibration, 1)
    return l2_normalize(np.where(is_pooled, sum_groups(evidence * is_pooled, labels)[labels], chains))


def _select_nearest(vectors: np.ndarray, gallery: Gallery) -> np.ndarray:
    blocks = np.array_split(vectors, len(vectors) // BLOCK_SIZE + 1)
    cosines = np.concatenate([(block @ gallery.templates.vectors.T).max(axis=1) for block in blocks])
    count = max(MAX_LINKED_COUNT, round(MAX_LINKED_FRACTION * len(vectors)))
    return np.sort(np.argsort(-cosines, kind="stable")[:count])
