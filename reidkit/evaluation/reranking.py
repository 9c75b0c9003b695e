"""k-reciprocal re-ranking (Zhong et al., CVPR 2017), on sparse matrices: memory grows with N, not with its square."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from reidkit.evaluation.ranking import iterate_similarities, iterate_similarity_blocks, to_unit_vectors
from reidkit.progress import Progress

GROUP_SIZE = 32


def rerank(
    vectors: np.ndarray, query_count: int, k1: int = 20, k2: int = 6, blend: float = 0.3
) -> Iterator[np.ndarray]:
    """Each query's scores with the gallery: 1 minus the paper's final distance, in which `blend` is lambda.

    `vectors` has the queries first, and then the gallery. The original distance is the squared Euclidean one,
    divided by that to the farthest image.
    """
    vectors = to_unit_vectors(vectors)
    neighbor_indices, max_distances = _find_neighbors(vectors, max(k1 + 1, k2))
    weights = _expand_neighbor_sets(
        _find_reciprocal_neighbors(neighbor_indices[:, : k1 + 1]),
        _find_reciprocal_neighbors(neighbor_indices[:, : round(k1 / 2) + 1]),
    )
    for index, vector in enumerate(vectors):
        row = slice(*weights.indptr[index : index + 2])
        kernel = np.exp((2 * (vectors[weights.indices[row]] @ vector) - 2) / max_distances[index])
        weights.data[row] = kernel / kernel.sum()
    averaging_matrix = _to_adjacency_matrix(neighbor_indices[:, :k2]) * np.float32(
        1 / neighbor_indices[:, :k2].shape[1]
    )
    query_weights, gallery_weights = (
        averaging_matrix[:query_count] @ weights,
        (averaging_matrix[query_count:] @ weights).tocsc(),
    )

    for index, cosines in enumerate(iterate_similarities(vectors[:query_count], vectors[query_count:])):
        row = slice(*query_weights.indptr[index : index + 2])
        shared_columns = gallery_weights[:, query_weights.indices[row]]
        minima = np.minimum(shared_columns.data, np.repeat(query_weights.data[row], np.diff(shared_columns.indptr)))
        intersections = np.bincount(shared_columns.indices, minima)[shared_columns.indices]
        scores = blend + (cosines - 1) * (2 * blend / max_distances[index])
        scores[shared_columns.indices] += (1 - blend) * intersections / (2 - intersections)
        yield scores


def _find_neighbors(vectors: np.ndarray, neighbor_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's nearest ones in order, itself first, and its squared distance to the farthest."""
    vector_count = len(vectors)
    neighbor_indices, max_distances = (
        np.empty((vector_count, min(neighbor_count, vector_count)), np.int32),
        np.empty(vector_count, np.float32),
    )
    with Progress("re-ranking", vector_count, "images") as progress:
        for start, block in iterate_similarity_blocks(vectors, vectors):
            rows = np.arange(len(block))
            max_distances[start + rows] = np.maximum(2 - 2 * block.min(1), 1e-6)
            block[rows, start + rows] = np.inf
            neighbor_indices[start + rows] = _find_top_columns(block, neighbor_count)
            progress.advance(len(block))
    return neighbor_indices, max_distances


def _find_top_columns(block: np.ndarray, neighbor_count: int) -> np.ndarray:
    """The columns of each row's `neighbor_count` largest values. Only the groups with top maxima are sorted."""
    row_count, column_count = block.shape
    group_count = column_count // GROUP_SIZE
    if group_count <= neighbor_count:
        return np.argsort(-block, kind="stable")[:, :neighbor_count]
    maxima = block[:, : GROUP_SIZE * group_count].reshape(row_count, GROUP_SIZE, group_count).max(1)
    top_groups = np.argpartition(maxima, -neighbor_count)[:, -neighbor_count:]
    members = (top_groups[:, :, None] + group_count * np.arange(GROUP_SIZE)).reshape(row_count, -1)
    candidates = np.hstack([members, np.tile(np.arange(GROUP_SIZE * group_count, column_count), (row_count, 1))])
    order = np.argsort(-np.take_along_axis(block, candidates, 1))[:, :neighbor_count]
    return np.take_along_axis(candidates, order, 1)


def _to_adjacency_matrix(neighbor_indices: np.ndarray) -> sparse.csr_array:
    vector_count, neighbor_count = neighbor_indices.shape
    row_offsets = np.arange(vector_count + 1, dtype=np.int32) * neighbor_count
    return sparse.csr_array(
        (np.ones(neighbor_indices.size, np.float32), neighbor_indices.flatten(), row_offsets),
        (vector_count, vector_count),
    )


def _find_reciprocal_neighbors(neighbor_indices: np.ndarray) -> sparse.csr_array:
    adjacency = _to_adjacency_matrix(neighbor_indices)
    return adjacency.multiply(adjacency.T).tocsr()


def _expand_neighbor_sets(wide: sparse.csr_array, narrow: sparse.csr_array) -> sparse.csr_array:
    """Add a neighbour's narrow set to a wide set that holds more than two thirds of it already."""
    overlap = (wide @ narrow.T).multiply(wide).tocsr()
    overlap.data = (3 * overlap.data > 2 * np.diff(narrow.indptr)[overlap.indices]).astype(np.float32)
    overlap.eliminate_zeros()
    return wide + overlap @ narrow
