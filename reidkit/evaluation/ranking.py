"""CMC and mAP. Both depend only on the ranks of the true matches, so no full ranking is ever made."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reidkit.datasets.samples import Sample
from reidkit.errors import ReidkitError
from reidkit.vectors import l2_normalize

BLOCK_VALUES = 1 << 24
RANKS = (1, 5, 10, 20)
CMC_LENGTH = 50


def to_unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """Refuses values that are not finite, and does not copy rows that have unit length already."""
    vectors = np.asarray(vectors, np.float32)
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    if not np.isfinite(norms).all():
        raise ReidkitError("the model's vectors hold NaN or infinity")
    return vectors if np.allclose(norms, 1, atol=1e-6) else l2_normalize(vectors)


def iterate_similarity_blocks(queries: np.ndarray, gallery: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """(first query, dot products with the gallery), in blocks, so that memory does not grow with the queries."""
    block_size = max(BLOCK_VALUES // max(len(gallery), 1), 256)
    for start in range(0, len(queries), block_size):
        yield start, queries[start : start + block_size] @ gallery.T


def iterate_similarities(query_vectors: np.ndarray, gallery_vectors: np.ndarray) -> Iterator[np.ndarray]:
    """Each query's cosines with the gallery."""
    for _, block in iterate_similarity_blocks(to_unit_vectors(query_vectors), to_unit_vectors(gallery_vectors)):
        yield from block


def iterate_matches(query: Sequence[Sample], gallery: Sequence[Sample]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each query, the gallery's indices of (its true matches, all images of its person).

    A person's images from the query's own camera are too easy, and count neither way. Where there is only one
    camera, that holds for the query's own file or harvested track alone.
    """
    indices_by_person = defaultdict(list)
    for index, sample in enumerate(gallery):
        indices_by_person[sample.person].append(index)
    has_one_camera = len({sample.camera for sample in (*query, *gallery)}) == 1
    for query_sample in query:
        person_indices = indices_by_person[query_sample.person]
        match_indices = [
            index
            for index in person_indices
            if (
                gallery[index].origin != query_sample.origin
                if has_one_camera
                else gallery[index].camera != query_sample.camera
            )
        ]
        yield np.array(match_indices, np.intp), np.array(person_indices, np.intp)


@dataclass(frozen=True, eq=False)
class RankingMetrics:
    cmc: np.ndarray
    """The percentage of queries with a true match among the first 1, 2, ... results."""
    mean_precision: float
    queries: int
    """The number of queries with a true match in the gallery; the others are ignored."""

    def get_metrics(self) -> dict[str, float]:
        return {f"rank{rank}": float(self.cmc[rank - 1]) for rank in RANKS} | {"mAP": self.mean_precision}

    @staticmethod
    def average_trials(trials: Sequence["RankingMetrics"]) -> "RankingMetrics":
        cmc = np.mean([trial.cmc for trial in trials], axis=0)
        mean_precision, queries = np.mean([(trial.mean_precision, trial.queries) for trial in trials], axis=0).tolist()
        return RankingMetrics(cmc, mean_precision, round(queries))


def compute_ranking_metrics(
    rows: Iterable[np.ndarray], query: Sequence[Sample], gallery: Sequence[Sample]
) -> RankingMetrics:
    """`rows` has each query's scores, higher meaning more alike. A tie counts against the true match."""
    first_ranks, precisions = [], []
    for row, (match_indices, person_indices) in zip(rows, iterate_matches(query, gallery), strict=True):
        if len(match_indices):
            match_scores = np.sort(row[match_indices])[::-1]
            is_competitor = row >= match_scores[-1]
            is_competitor[person_indices] = False
            nonmatch_scores = np.sort(row.compress(is_competitor))
            match_counts = np.arange(1, len(match_scores) + 1)
            ranks = match_counts + len(nonmatch_scores) - np.searchsorted(nonmatch_scores, match_scores)
            first_ranks.append(ranks[0])
            precisions.append((match_counts / ranks).mean())
    if not precisions:
        raise ReidkitError("nothing to score: no query's person is in the gallery, seen by another camera")
    cmc = np.searchsorted(np.sort(first_ranks), np.arange(1, CMC_LENGTH + 1), "right") / len(first_ranks)
    return RankingMetrics(100 * cmc, 100 * float(np.mean(precisions)), len(precisions))


def score_vectors(
    query_vectors: np.ndarray, gallery_vectors: np.ndarray, query: Sequence[Sample], gallery: Sequence[Sample]
) -> dict[str, float]:
    """rank1, rank5, rank10, rank20 and mAP in percent, by Market-1501's rules."""
    return compute_ranking_metrics(iterate_similarities(query_vectors, gallery_vectors), query, gallery).get_metrics()
