"""The fitted scorer: a log-likelihood ratio (LLR) for a pair of tracks, or for a track and an enrolled person.

It is a logistic regression on the pair's similarity, normalized by a cohort of impostors, and on the conditions of the
comparison. `python -m tools.scorer` fits every coefficient.
"""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from reidkit.files import ASSETS
from reidkit.runtime.calibration import ImpostorDistribution, get_crop_distances

CARD_KEY = "scorer"

Features = dict[str, Any]
"""Feature name -> an array or a scalar. All values broadcast to one shape."""
Coefficients = dict[str, dict[str, float]]
"""Regression name -> feature name -> coefficient."""


@cache
def load_default_coefficients() -> Coefficients:
    """For an embedder whose card has no scorer. The features are scaled by that card's calibration."""
    return json.loads((ASSETS / "scorer.json").read_bytes())


class Scorer:
    def __init__(self, calibration: Mapping[str, Any]) -> None:
        self._coefficients: Coefficients = calibration.get(CARD_KEY) or load_default_coefficients()
        self.card = ImpostorDistribution.from_calibration(calibration)
        same_distance, different_distance = np.maximum(get_crop_distances(calibration), 1e-5)
        self.scale = max(float(np.log(different_distance / same_distance)), 2 * self.card.std)
        """The log similarity of two crops of one person, less that of two people. Features are in this unit."""

    def predict(self, regression: str, features: Features) -> np.ndarray:
        terms = self._coefficients[regression].items()
        return np.asarray(sum(coefficient * features.get(name, 0.0) for name, coefficient in terms))

    def get_impostor_prior(self, is_gray: bool, hidden_fraction: float) -> tuple[float, float]:
        """The mean and the standard deviation of impostors' log similarities on a camera that has shown no tracks."""
        features = build_camera_features(is_gray, hidden_fraction)
        mean = self.card.mean + self.scale * self.predict("impostor_mean", features)
        return float(mean), self.card.std * float(np.exp(self.predict("impostor_log_std", features)))

    def compute_recurrence_probability(self, excess: np.ndarray) -> np.ndarray:
        """That two tracks of one camera are one person, from their log similarity less the impostor mean."""
        return compute_sigmoid(self.predict("recurrence", {"intercept": 1, "excess": excess / self.scale}))

    def score_names(self, features: Features, template_count: int) -> tuple[np.ndarray, np.ndarray]:
        """The LLRs, and the probabilities that a stranger reaches them with any of `template_count` templates."""
        llrs = self.predict("name", features).astype(float)
        log_odds = self.predict("impostor_tail", features | {"llr": llrs})
        return llrs, -np.expm1(-template_count * np.logaddexp(0, log_odds))


def build_camera_features(is_gray: bool, hidden_fraction: float) -> Features:
    return {"intercept": 1.0, "gray": float(is_gray), "hidden": hidden_fraction}


def build_pair_features(
    scorer: Scorer, excess: np.ndarray, impostor_std: np.ndarray, conditions: Features, **similarities: np.ndarray
) -> Features:
    """`excess` is the log similarity less the impostor mean. Each of `conditions` changes the offset and the slope.

    `similarities` are further differences of log similarities, which change only the offset.
    """
    scaled = excess / scorer.scale
    return {
        "intercept": 1.0,
        "excess": scaled,
        "z_score": np.arcsinh(excess / impostor_std / 2),  # logarithmic in the tail, where look-alikes are
        **conditions,
        **{f"excess*{name}": scaled * value for name, value in conditions.items()},
        **{name: value / scorer.scale for name, value in similarities.items()},
    }


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
