"""Nearest neighbours of unit vectors: exact for small inputs, and by an inverted file index for large ones."""

import numpy as np

from reidkit.vectors import compute_centroids

MAX_EXACT_COUNT = 6000
CELL_SIZE, PROBE_COUNT = 400, 3
"""Above `MAX_EXACT_COUNT`, a vector is compared only with the members of its `PROBE_COUNT` nearest k-means cells."""
BLOCK_SIZE = 1024


def find_nearest_neighbours(vectors: np.ndarray, count: int) -> np.ndarray:
    """For each vector, the rows of up to `count` others, nearest first, padded with its own row."""
    indices = np.arange(len(vectors))
    neighbours, cosines = indices[:, None].repeat(count, 1), np.full((len(vectors), count), -np.inf, np.float32)
    for cell in [indices] if len(vectors) <= MAX_EXACT_COUNT else _build_cells(vectors):
        members = vectors[cell]
        for start in range(0, len(cell), BLOCK_SIZE):
            rows, block = cell[start : start + BLOCK_SIZE], members[start : start + BLOCK_SIZE] @ members.T
            np.fill_diagonal(block[:, start:], -np.inf)
            columns = _select_top_columns(block, count)
            new_cosines = np.take_along_axis(block, columns, 1)
            new_cosines[(cell[columns][:, :, None] == neighbours[rows, None]).any(axis=2)] = -np.inf
            merged_cosines = np.hstack([cosines[rows], new_cosines])
            order = np.argsort(-merged_cosines, axis=1, kind="stable")[:, :count]
            neighbours[rows] = np.take_along_axis(np.hstack([neighbours[rows], cell[columns]]), order, 1)
            cosines[rows] = np.take_along_axis(merged_cosines, order, 1)
    return neighbours


def _select_top_columns(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` largest values, unordered."""
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, axis=1)[:, -count:]


def _build_cells(vectors: np.ndarray) -> list[np.ndarray]:
    """The rows of each k-means cell. A cell above `MAX_EXACT_COUNT` holds near-duplicates, and is split arbitrarily."""
    rng = np.random.default_rng(0)
    sample = vectors[rng.permutation(len(vectors))[: len(vectors) // 10]]
    centroids = sample[: len(vectors) // CELL_SIZE]
    for _ in range(4):
        centroids = compute_centroids(sample, (sample @ centroids.T).argmax(axis=1))
    blocks = (vectors[start : start + BLOCK_SIZE] for start in range(0, len(vectors), BLOCK_SIZE))
    cell_ids = np.concatenate([_select_top_columns(block @ centroids.T, PROBE_COUNT).ravel() for block in blocks])
    rows = np.argsort(cell_ids, kind="stable") // min(PROBE_COUNT, len(centroids))
    cells = np.split(rows, np.bincount(cell_ids).cumsum()[:-1])
    return [part for cell in cells for part in np.array_split(cell, len(cell) // MAX_EXACT_COUNT + 1) if len(part) > 1]
