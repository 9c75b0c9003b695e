"""Correction for multiple comparisons."""

import numpy as np


def select_by_fdr(p_values: np.ndarray, false_discovery_rate: float, test_count: int | None = None) -> np.ndarray:
    """The Benjamini-Hochberg procedure, as a mask. `p_values` may be the smallest of `test_count` tests."""
    ordered = np.sort(p_values)
    limits = false_discovery_rate * np.arange(1, len(p_values) + 1) / (test_count or max(len(p_values), 1))
    return p_values <= ordered[ordered <= limits].max(initial=-1)
