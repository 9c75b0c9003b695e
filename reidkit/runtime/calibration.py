"""The score statistics in an embedder's card, which are the priors for every camera."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.vectors import compute_centroids

MAX_CROPS = 4000
MIN_IMPOSTOR_STD = 0.04
CARD_KEYS = {"mean": "level", "std": "spread", "top_percentile_z": "one_percent"}
"""The key under which model cards store each field of `ImpostorDistribution`."""
TAIL_LENGTH = 0.6
"""The decay length of the impostor distribution's tail, relative to the distance from its 90% to its 99% point."""

Labels: TypeAlias = Sequence[Any] | np.ndarray


def get_crop_distances(calibration: Mapping[str, float]) -> tuple[float, float]:
    """By a model's card, the usual cosine distance between two crops of one person, and of two people."""
    return 1 - calibration.get("same_person", 0.75), 1 - calibration.get("same_camera", 0.4)


def to_log_similarity(cosines: np.ndarray) -> np.ndarray:
    """Minus the log of the cosine distance. A site that shrinks all distances shifts this, but keeps its spread."""
    return -np.log(np.maximum(1 - cosines, 1e-5))


def interpolate_crop_cosine(calibration: Mapping[str, float], relative_similarity: float) -> float:
    """`relative_similarity` is linear in log similarity: 0 for crops of two people, and 1 for crops of one."""
    same_distance, different_distance = np.maximum(get_crop_distances(calibration), 1e-5)
    return 1 - different_distance * (same_distance / different_distance) ** relative_similarity


class ImpostorDistribution(NamedTuple):
    """The log similarity of two people's tracks on one camera."""

    mean: float = 0.7
    std: float = 0.18
    top_percentile_z: float = 3.3
    """The z-score that one pair in a hundred exceeds."""

    @classmethod
    def from_calibration(cls, calibration: Mapping[str, float]) -> "ImpostorDistribution":
        return cls(**{name: calibration[key] for name, key in CARD_KEYS.items() if key in calibration})

    def compute_probability(self, z_scores: np.ndarray, comparison_count: int | np.ndarray) -> np.ndarray:
        """That an impostor reaches `z_scores` in any of `comparison_count` comparisons, with an exponential tail."""
        decay = (self.top_percentile_z - z_scores) / (TAIL_LENGTH * (self.top_percentile_z - 1.3))
        return -np.expm1(-comparison_count * 0.01 * np.exp(np.minimum(decay, 20)))


def measure_calibration(vectors: np.ndarray, people: Labels, cameras: Labels) -> dict[str, float]:
    """Summarise the scores within each camera among labelled crops, best of people the model has not trained on.

    `same_person` and `same_camera` are the mean cosines of two crops of one person and of two people, for the tracker.
    The rest describe an `ImpostorDistribution`, taking a person's crops from one camera for a track.
    """
    person_ids, camera_ids = (np.unique(np.asarray(labels), return_inverse=True)[1] for labels in (people, cameras))
    rows = np.argsort(person_ids, kind="stable")[:MAX_CROPS]
    vectors, person_ids, camera_ids = vectors[rows], person_ids[rows], camera_ids[rows]
    same_cosines, different_cosines = _split_cosines(vectors, person_ids, camera_ids)
    if not len(different_cosines):
        raise ReidkitError("calibration needs crops of two or more people")

    tracks, track_ids = np.unique(np.column_stack([person_ids, camera_ids]), axis=0, return_inverse=True)
    pair_values = to_log_similarity(_split_cosines(compute_centroids(vectors, track_ids.ravel()), *tracks.T)[1])
    # A few pairs say little about the spread and nothing about the tail, so both are shrunk toward the defaults.
    default, count = ImpostorDistribution(), len(pair_values) / 2
    impostor_std = max((count * pair_values.std() + 10 * default.std) / (count + 10), MIN_IMPOSTOR_STD)
    top_percentile_z = np.clip((np.quantile(pair_values, 0.99) - pair_values.mean()) / impostor_std, 3.1, 4.5)
    calibration = {
        "same_person": same_cosines.mean() if len(same_cosines) else (2 + different_cosines.mean()) / 3,
        "same_camera": different_cosines.mean(),
        "level": pair_values.mean(),
        "spread": impostor_std,
        "one_percent": (count * top_percentile_z + 500 * default.top_percentile_z) / (count + 500),
    }
    return {name: round(float(value), 6) for name, value in calibration.items()}


def _split_cosines(vectors: np.ndarray, person_ids: np.ndarray, camera_ids: np.ndarray) -> list[np.ndarray]:
    """The same-person and the different-person cosines: within cameras if there are such pairs, or else across."""
    cosines, is_same_camera = vectors @ vectors.T, camera_ids[:, None] == camera_ids
    masks = (
        (person_ids[:, None] == person_ids) & ~np.eye(len(person_ids), dtype=bool),
        person_ids[:, None] != person_ids,
    )
    return [cosines[mask & is_same_camera if (mask & is_same_camera).any() else mask] for mask in masks]
