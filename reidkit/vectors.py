"""Operations on embeddings, which are the rows of an array."""

import numpy as np

BLOCK_SIZE = 256


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. Zeros stay zeros."""
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-12)[:, None]


def sum_groups(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The sum of each group, given each vector's group from 0 up."""
    sums = np.zeros((groups.max() + 1, vectors.shape[1]), np.float32)
    # np.add.at is fast only in one dimension, and one index for each value is affordable only in blocks.
    for start in range(0, len(groups), BLOCK_SIZE):
        indices = groups[start : start + BLOCK_SIZE, None] * sums.shape[1] + np.arange(sums.shape[1])
        np.add.at(sums.ravel(), indices.ravel(), vectors[start : start + BLOCK_SIZE].astype(np.float32).ravel())
    return sums


def compute_centroids(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean direction of each group. An empty group gets zeros."""
    return l2_normalize(sum_groups(vectors, groups))
