"""The vectors that tracks are compared with: each person's centroid, and one for each of several outfits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reidkit.runtime.calibration import interpolate_crop_cosine
from reidkit.vectors import compute_centroids

MIN_OUTFIT_PHOTOS = 3
"""A cluster of fewer photos is an outfit only if it has half as many as the person's largest cluster."""
MAX_CLUSTERED_PHOTOS = 2000
CLUSTER_SIMILARITY, DUPLICATE_SIMILARITY = 0.3, 1.4
"""Relative similarities, as in `interpolate_crop_cosine`: the least within a cluster, and of near-duplicates."""


class Templates(NamedTuple):
    vectors: np.ndarray
    """Each person's centroid, in the order of the gallery's names, and then the outfits."""
    person_indices: np.ndarray
    """Each template's index in the gallery's names."""
    levels: np.ndarray
    """Each template's mean cosine with the other enrolled people; 0 in a gallery of one."""


class _PhotoClusters(NamedTuple):
    """The photos of one person."""

    rows: np.ndarray
    weights: np.ndarray
    """Near-duplicates share a total weight of 1."""
    outfits: np.ndarray
    """The centroids of the clusters that are outfits."""
    is_outlier: np.ndarray


def find_outliers(vectors: np.ndarray, person_indices: np.ndarray, calibration: dict) -> np.ndarray:
    """A mask of the photos that are unlike each outfit of their person, and too few to be an outfit themselves."""
    is_outlier = np.zeros(len(vectors), bool)
    for clusters in _cluster_photos(vectors, person_indices, calibration):
        is_outlier[clusters.rows] = clusters.is_outlier
    return is_outlier


def make_templates(vectors: np.ndarray, person_indices: np.ndarray, calibration: dict) -> Templates:
    centroids, outfits = compute_centroids(vectors, person_indices), []
    template_people = list(range(len(centroids)))
    for clusters in _cluster_photos(vectors, person_indices, calibration):
        person_index, total = person_indices[clusters.rows[0]], clusters.weights @ vectors[clusters.rows]
        centroids[person_index] = total / np.linalg.norm(total)
        if len(clusters.outfits) > 1:
            outfits.append(clusters.outfits)
            template_people += [person_index] * len(clusters.outfits)
    vectors = np.concatenate([centroids, *outfits])
    levels = (vectors * (centroids.sum(axis=0) - centroids[template_people])).sum(axis=1) / max(len(centroids) - 1, 1)
    return Templates(vectors, np.array(template_people), levels)


def _cluster_photos(vectors: np.ndarray, person_indices: np.ndarray, calibration: dict) -> Iterator[_PhotoClusters]:
    """One item for each person with several photos."""
    min_cosine = interpolate_crop_cosine(calibration, CLUSTER_SIMILARITY)
    duplicate_cosine = interpolate_crop_cosine(calibration, DUPLICATE_SIMILARITY)
    for person_index in np.flatnonzero(np.bincount(person_indices) > 1).tolist():
        rows = np.flatnonzero(person_indices == person_index)[:MAX_CLUSTERED_PHOTOS]
        cosines = vectors[rows] @ vectors[rows].T
        weights = 1 / np.interp(cosines, [duplicate_cosine, (1 + duplicate_cosine) / 2], [0, 1]).sum(axis=1).clip(1)
        if cosines.min() >= min_cosine:
            yield _PhotoClusters(rows, weights, vectors[:0], np.zeros(len(rows), bool))
            continue
        labels = _cluster_farthest_first(cosines, min_cosine)
        centroids, totals = compute_centroids(vectors[rows], labels), np.bincount(labels, weights)
        counts = np.bincount(labels)
        # The second term keeps a single photo beside a burst of near-duplicates.
        is_outfit = (counts >= min(MIN_OUTFIT_PHOTOS, counts.max() / 2)) | (totals > totals.max() - 0.5)
        is_outlier = (centroids @ centroids[is_outfit].T).max(axis=1) < min_cosine
        yield _PhotoClusters(rows, weights, centroids[is_outfit], is_outlier[labels])


def _cluster_farthest_first(cosines: np.ndarray, min_cosine: float) -> np.ndarray:
    """Cluster labels. Centers are added by farthest-first traversal until each photo has `min_cosine` with one."""
    centers = [0]
    while (nearest := cosines[centers].max(axis=0)).min() < min_cosine and nearest.argmin() not in centers:
        centers.append(int(nearest.argmin()))
    return cosines[centers].argmax(axis=0)
