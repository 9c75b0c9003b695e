"""Must-link and cannot-link constraints between tracks: from track chains, reviews and co-occurrence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from reidkit.matching.reviews import ReviewConstraints
from reidkit.matching.table import TrackTable


class ConstrainedDisjointSet:
    """Disjoint sets of the integers below `count`. `join` refuses to unite a pair of `cannot_link`."""

    def __init__(self, count: int, cannot_link: np.ndarray) -> None:
        self._parents = list(range(count))
        self._conflicts: dict[int, set[int]] = defaultdict(set)
        for first, second in cannot_link.tolist():
            self._conflicts[first].add(second)
            self._conflicts[second].add(first)

    def find(self, item: int) -> int:
        while (parent := self._parents[item]) != item:
            self._parents[item] = self._parents[parent]
            item = parent
        return item

    def join(self, first: int, second: int) -> bool:
        """Returns whether two sets were united."""
        child, root = sorted((self.find(first), self.find(second)), key=lambda item: len(self._conflicts[item]))
        if child == root or any(self.find(conflict) == root for conflict in self._conflicts[child]):
            return False
        self._parents[child] = root
        self._conflicts[root] |= self._conflicts.pop(child)
        return True

    def get_labels(self) -> np.ndarray:
        """Each item's set, numbered consecutively from 0."""
        return np.unique([self.find(item) for item in range(len(self._parents))], return_inverse=True)[1]


def build_constraints(tables: Sequence[TrackTable], reviews: ReviewConstraints) -> tuple[np.ndarray, np.ndarray]:
    """For the concatenated rows of `tables`: labels that must-linked rows share, and the cannot-link pairs of rows."""
    keys, chain_ids = (
        np.concatenate([getattr(table, name) for table in tables]).tolist() for name in ("keys", "chain_ids")
    )
    rows = {key: row for row, key in enumerate(keys)}

    def to_row_pairs(key_pairs: Iterable[tuple[int, int]]) -> np.ndarray:
        return np.array([(rows[a], rows[b]) for a, b in key_pairs if a in rows and b in rows], int).reshape(-1, 2)

    examples = {person: key for key, person in reviews.confirmed.items() if key in rows}
    rejected = [(key, examples[person]) for key, person in sorted(reviews.rejected) if person in examples]
    offsets = np.cumsum([0, *map(len, tables)])
    overlapping = [find_overlapping_pairs(table) + offset for table, offset in zip(tables, offsets, strict=False)]
    reviewed = to_row_pairs([*reviews.different, *rejected, *combinations(examples.values(), 2)])
    cannot_link = np.concatenate([reviewed, *overlapping])

    # A review overrides co-occurrence, since a mirror or a duplicate box shows one person twice.
    sets = ConstrainedDisjointSet(len(keys), reviewed)
    confirmed = [(key, examples[person]) for key, person in reviews.confirmed.items() if key in rows]
    for first, second in to_row_pairs([*reviews.same[::-1], *confirmed]).tolist():
        sets.join(first, second)
    labels = sets.get_labels()
    sets = ConstrainedDisjointSet(labels.max() + 1, labels[cannot_link])
    chained = to_row_pairs(pair for pair in zip(keys, chain_ids, strict=True) if pair[0] != pair[1])
    for first, second in labels[chained].tolist():
        sets.join(first, second)
    return sets.get_labels()[labels], cannot_link


def find_overlapping_pairs(table: TrackTable) -> np.ndarray:
    """The pairs of rows whose time intervals intersect."""
    order = np.argsort(table.starts, kind="stable")
    ranks = np.arange(len(order))
    counts = (table.starts[order].searchsorted(table.ends[order], "right") - ranks - 1).clip(0)
    earlier = ranks.repeat(counts)
    later = earlier + 1 + np.arange(len(earlier)) - (counts.cumsum() - counts).repeat(counts)
    return order[np.column_stack([earlier, later])]
