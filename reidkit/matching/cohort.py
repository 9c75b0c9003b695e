"""The impostor score distribution of one camera, estimated from its own unlabelled tracks.

Strangers score high against photos from the same camera, and against a person in common clothes. A similarity is
therefore normalized by the similarities that other people on the camera have with the same vector.
"""

import numpy as np

from reidkit.gallery.templates import Templates
from reidkit.matching import parameters as p
from reidkit.matching.scorer import Features, Scorer, build_pair_features
from reidkit.matching.table import TrackTable
from reidkit.runtime.calibration import to_log_similarity

ITERATION_COUNT = 3


class Cohort:
    """The tracks with the most evidence, weighted so that a person who recurs counts once.

    `mean` and `std` are those of two people's log similarity. `prior` has their values for an empty cohort.
    """

    def __init__(self, tracks: TrackTable, scorer: Scorer, prior: tuple[float, float] | None = None) -> None:
        self._tracks = tracks = tracks.take(np.argsort(-tracks.weights, kind="stable")[: p.COHORT_SIZE])
        self._scorer = scorer
        self._prior_mean, prior_std = prior or scorer.get_impostor_prior(tracks.is_gray[0], 1 - tracks.visible.mean())
        similarities = to_log_similarity(tracks.vectors @ tracks.vectors.T)
        is_cooccurring = tracks.compute_cooccurrence(tracks)

        # Co-occurring tracks are certain impostors, and start the iteration.
        reliabilities = np.minimum(tracks.weights, 1).astype(np.float32)
        self.mean = _average_pairs(similarities, is_cooccurring, reliabilities, self._prior_mean, p.MEAN_PRIOR_WEIGHT)
        for _ in range(ITERATION_COUNT):
            is_impostor = self._estimate_impostors(similarities, is_cooccurring)
            np.fill_diagonal(is_impostor, 0)
            self._weights = reliabilities / np.maximum((1 - is_impostor) @ reliabilities, 1)
            self.mean = _average_pairs(similarities, is_impostor, self._weights, self._prior_mean, p.MEAN_PRIOR_WEIGHT)
        # A duplicate box, or an enrolled person in the cohort, is not an impostor with so high a score.
        self._max_similarity = self.mean + p.MAX_IMPOSTOR_Z * prior_std
        squares = (np.minimum(similarities, self._max_similarity) - self.mean) ** 2
        self.std = _average_pairs(squares, is_impostor, self._weights, prior_std**2, p.STD_PRIOR_WEIGHT) ** 0.5
        self.people_count = float(self._weights.sum())
        self.center = self._weights @ tracks.vectors / (self.people_count + p.CENTER_PRIOR_WEIGHT)
        """The component that all vectors of the camera share."""

    def _estimate_impostors(self, similarities: np.ndarray, is_cooccurring: np.ndarray) -> np.ndarray:
        """The probability that each pair of tracks shows two people."""
        return np.maximum(1 - self._scorer.compute_recurrence_probability(similarities - self.mean), is_cooccurring)

    def describe_tracks(self, tracks: TrackTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each track (rows): the weight of each cohort member as an impostor, and the impostor mean and std."""
        similarities = to_log_similarity(tracks.vectors @ self._tracks.vectors.T)
        weights = self._weigh_members(tracks, similarities)
        return weights, *self._compute_moments(np.minimum(similarities, self._max_similarity), weights, self.mean)

    def _weigh_members(self, tracks: TrackTable, similarities: np.ndarray) -> np.ndarray:
        return self._estimate_impostors(similarities, tracks.compute_cooccurrence(self._tracks)) * self._weights

    def build_name_features(self, tracks: TrackTable, templates: Templates, indices: np.ndarray) -> Features:
        """The features of each track (rows) with its templates at `indices` (columns)."""
        weights = self._weigh_members(tracks, to_log_similarity(tracks.vectors @ self._tracks.vectors.T))[:, None]
        unique_indices, inverse = np.unique(indices, return_inverse=True)
        vectors, inverse = templates.vectors[unique_indices], inverse.reshape(indices.shape)
        similarities = to_log_similarity(np.take_along_axis(tracks.vectors @ vectors.T, inverse, 1))
        impostors = self._score_members(vectors)[inverse]
        # Without impostors, assume the worst case: that this camera took the photos.
        prior_means = np.maximum(self.mean, to_log_similarity(templates.levels[indices]))
        means, stds = self._compute_moments(impostors, weights, prior_means)

        # A track that is similar to the rest of the gallery too may only resemble the camera that took the photos.
        other_count = len(templates.vectors) - 1
        others = (templates.vectors.sum(axis=0) - vectors) / max(other_count, 1)
        gallery_excess = to_log_similarity(np.take_along_axis(tracks.vectors @ others.T, inverse, 1))
        gallery_excess -= self._compute_moments(self._score_members(others)[inverse], weights, self.mean)[0]
        gallery_excess = np.minimum(gallery_excess, self._max_similarity - self.mean) * other_count / (other_count + 1)

        conditions = {
            "low_evidence": 1 / (1 + tracks.weights[:, None]),
            "hidden": 1 - tracks.visible[:, None],
            "gray": tracks.is_gray[:, None].astype(float),
        }
        return {"few_people": (1 + weights.sum(axis=2)) ** -2.0} | build_pair_features(
            self._scorer,
            similarities - means,
            stds,
            conditions,
            camera_mean=np.array(self.mean - self._scorer.card.mean),
            template_mean=means - self.mean,
            gallery_excess=gallery_excess,
        )

    def _score_members(self, vectors: np.ndarray) -> np.ndarray:
        """The log similarities of `vectors` (rows) with the cohort's tracks (columns)."""
        return np.minimum(to_log_similarity(vectors @ self._tracks.vectors.T), self._max_similarity)

    def _compute_moments(
        self, similarities: np.ndarray, weights: np.ndarray, prior_means: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean and standard deviation along the last axis, shrunk toward the camera's."""
        counts = weights.sum(axis=-1)
        means = ((similarities * weights).sum(axis=-1) + p.MEAN_PRIOR_WEIGHT * prior_means) / (
            counts + p.MEAN_PRIOR_WEIGHT
        )
        # Equally spread cosines have a smaller spread of log similarities at a lower mean.
        prior_stds = self.std * np.exp(np.minimum(means - self.mean, 0))
        squares = ((similarities - means[..., None]) ** 2 * weights).sum(axis=-1)
        return means, np.sqrt((squares + p.STD_PRIOR_WEIGHT * prior_stds**2) / (counts + p.STD_PRIOR_WEIGHT))


def build_cohort(tracks: TrackTable, is_gray: bool, scorer: Scorer) -> Cohort:
    """The cohort of a camera's grayscale tracks, or of its color tracks. The latter raise the prior of the former."""
    members = tracks.take(tracks.is_gray == is_gray)
    mean, std = scorer.get_impostor_prior(is_gray, 1 - members.visible.mean())
    if is_gray and not tracks.is_gray.all():
        color_prior_mean = scorer.get_impostor_prior(False, 1 - members.visible.mean())[0]
        mean += max(build_cohort(tracks, False, scorer).mean - color_prior_mean, 0)
    return Cohort(members, scorer, (mean, std))


def _average_pairs(
    values: np.ndarray, pair_weights: np.ndarray, track_weights: np.ndarray, prior: float, prior_weight: float
) -> float:
    """The weighted mean of a matrix of `values`, shrunk toward `prior`. The sample size is the number of people."""
    total = float(track_weights @ pair_weights @ track_weights)
    mean = float(track_weights @ (values * pair_weights) @ track_weights) / total if total else prior
    count = min(total, total**0.5)  # a trace of impostor weight must not pull the mean up to one person's similarity
    return (count * mean + prior_weight * prior) / (count + prior_weight)
