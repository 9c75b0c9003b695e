"""XQDA, the metric that LOMO's authors learn for it from labelled people (Liao et al., CVPR 2015)."""

from collections.abc import Callable, Sequence

import numpy as np

from reidkit.vectors import l2_normalize, sum_groups

RIDGE = 0.0005
"""Added to the variance within a person. It is the authors' value, for descriptors of unit length."""


def learn_metric(descriptors: np.ndarray, people: Sequence[str]) -> Callable[[np.ndarray], np.ndarray]:
    """A map to unit vectors, along the directions in which two people differ more than two images of one do."""
    labels, counts = np.unique(people, return_inverse=True, return_counts=True)[1:]
    mean = descriptors.mean(axis=0)
    centered = descriptors - mean
    # There are fewer images than values in a descriptor, so the work is done in the space that they span.
    eigenvalues, eigenvectors = np.linalg.eigh((centered @ centered.T).astype(float))
    is_nonzero = eigenvalues > 1e-6
    basis = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])
    points = eigenvectors[:, is_nonzero] * np.sqrt(eigenvalues[is_nonzero])

    residuals = points - (sum_groups(points, labels) / counts[:, None])[labels]
    within_covariance = 2 * residuals.T @ residuals / (len(labels) - len(counts)) + RIDGE * np.eye(is_nonzero.sum())
    whitening = np.linalg.inv(np.linalg.cholesky(within_covariance)).T
    whitened = points @ whitening
    ratios, directions = np.linalg.eigh(2 * whitened.T @ whitened / len(labels))
    is_discriminative = ratios > 1
    projection = centered.T @ (
        basis @ whitening @ directions[:, is_discriminative] * np.sqrt(1 - 1 / ratios[is_discriminative])
    ).astype("f4")
    return lambda new_descriptors: l2_normalize((new_descriptors - mean) @ projection)
