from itertools import permutations

import numpy as np
import pytest

from reidkit.tracking.association import assign_candidates
from reidkit.tracking.boxes import compute_coverage, find_overlaps


@pytest.mark.parametrize("seed", range(20))
def test_sparse_assignment_has_the_maximum_total_odds(seed):
    random = np.random.default_rng(seed)
    odds = random.normal(0, 3, random.integers(1, 6, 2))
    candidates = [{index: value for index, value in enumerate(row) if value > -2} for row in odds.tolist()]
    pairs = assign_candidates(candidates, odds.shape[1])
    padded = np.pad(odds.clip(0), [(0, 5 - length) for length in odds.shape])
    expected = max(padded[range(5), order].sum() for order in permutations(range(5)))
    assert len(set(pairs.values())) == len(pairs)
    assert sum(odds[pair] for pair in pairs.items()) == pytest.approx(expected)


def test_sparse_overlaps_equal_the_dense_coverage():
    boxes = np.random.default_rng(0).uniform(1, 50, (20, 2, 2)).cumsum(axis=1).reshape(-1, 4)
    box_list, actual = boxes.tolist(), np.eye(len(boxes))
    for index, overlaps in enumerate(find_overlaps(box_list, box_list)):
        for other_index, coverage in overlaps:
            actual[index, other_index] += coverage
    assert actual == pytest.approx(compute_coverage(boxes, boxes))
