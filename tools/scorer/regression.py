"""Weighted linear and logistic regression on named features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reidkit.matching.scorer import Features, compute_sigmoid

L2_PENALTY = 1e-6


class Samples(NamedTuple):
    """The rows that one site contributes to one regression."""

    set_name: str
    features: dict[str, np.ndarray]
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_features(cls, set_name: str, features: Features, targets: object, weights: object = 1.0) -> "Samples":
        """All values are broadcast to one shape. Rows with the weight 0 are dropped."""
        *columns, flat_targets, flat_weights = map(np.ravel, np.broadcast_arrays(*features.values(), targets, weights))
        mask = flat_weights > 0
        columns = [column[mask].astype(float) for column in columns]
        return cls(set_name, dict(zip(features, columns, strict=True)), flat_targets[mask], flat_weights[mask])


def stack_samples(samples: Sequence[Samples]) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """The feature names, the design matrix, the targets and the weights."""
    names = list(samples[0].features)
    matrix = np.column_stack([np.concatenate([part.features[name] for part in samples]) for name in names])
    targets, weights = (
        np.concatenate([part.targets for part in samples]),
        np.concatenate([part.weights for part in samples]),
    )
    return names, matrix, targets, weights / weights.sum()


def fit_linear(samples: Sequence[Samples]) -> dict[str, float]:
    names, matrix, targets, weights = stack_samples(samples)
    return _to_mapping(names, np.linalg.lstsq(matrix * weights[:, None] ** 0.5, targets * weights**0.5)[0])


def fit_logistic(samples: Sequence[Samples], as_llr: bool = False) -> dict[str, float]:
    """By Newton's method. With `as_llr`, the samples' prior log-odds are subtracted from the intercept."""
    names, matrix, targets, weights = stack_samples(samples)
    coefficients, penalty = np.zeros(len(names)), L2_PENALTY * np.diag([name != "intercept" for name in names])
    for _ in range(50):
        probabilities = compute_sigmoid(matrix @ coefficients)
        gradient = matrix.T @ (weights * (probabilities - targets)) + penalty @ coefficients
        hessian = (matrix.T * (weights * probabilities * (1 - probabilities))) @ matrix + penalty
        coefficients -= (step := np.linalg.solve(hessian, gradient))
        if np.abs(step).max() < 1e-4:
            break
    if as_llr:
        coefficients[names.index("intercept")] -= np.log(weights @ targets / (weights @ (1 - targets.astype(float))))
    return _to_mapping(names, coefficients)


def _to_mapping(names: list[str], coefficients: np.ndarray) -> dict[str, float]:
    return dict(zip(names, coefficients.round(4).tolist(), strict=True))
