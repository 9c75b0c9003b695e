"""The true-match rate at a false-match rate, over pairs of a query and a gallery image."""

from collections.abc import Iterable, Sequence

import numpy as np

from reidkit.datasets.samples import Sample
from reidkit.evaluation.ranking import iterate_matches

BINS_PER_UNIT = 1 << 17


class PairScores:
    """Histograms of the cosines of genuine and impostor pairs, in steps of 1 / BINS_PER_UNIT, in constant memory."""

    def __init__(self) -> None:
        self.genuine_counts, self.impostor_counts = np.zeros((2, 2 * BINS_PER_UNIT + 2), np.int64)

    def add(self, rows: Iterable[np.ndarray], query: Sequence[Sample], gallery: Sequence[Sample]) -> None:
        for row, (match_indices, person_indices) in zip(rows, iterate_matches(query, gallery), strict=True):
            bins = ((row.clip(-1, 1) + 1) * BINS_PER_UNIT).astype(np.intp)
            np.add.at(self.genuine_counts, bins[match_indices], 1)
            np.add.at(self.impostor_counts, np.delete(bins, person_indices), 1)

    def compute_operating_point(self, false_match_rate: float) -> tuple[float, float]:
        """The percentage of genuine pairs that reach the lowest threshold within that rate, and the threshold."""
        tail_counts = self.impostor_counts[::-1].cumsum()[::-1]
        threshold_bin = int(np.argmax(tail_counts <= false_match_rate * tail_counts[0]))
        return float(
            100 * self.genuine_counts[threshold_bin:].sum() / self.genuine_counts.sum()
        ), threshold_bin / BINS_PER_UNIT - 1
