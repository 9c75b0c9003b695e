"""Sampling the images of each batch of an embedder's training."""

import math

import numpy as np


class IdentitySampler:
    """Each epoch splits every person's images into groups of `per_person`, and shuffles the groups.

    Groups of 1 are a plain shuffle. Groups of "all" are the CAN paper's shuffle by label.
    """

    def __init__(self, people: np.ndarray, batch_size: int, per_person: int | str, seed: int) -> None:
        self.people, self.batch_size, self.seed = people, batch_size, seed
        self.group_size = per_person if isinstance(per_person, int) else len(people)
        self.batches_per_epoch = math.ceil(len(people) / batch_size)
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, index: int) -> np.ndarray:
        epoch, batch_index = divmod(index, self.batches_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._shuffle_groups(np.random.default_rng([self.seed, epoch]))
        return self._order.take(range(batch_index * self.batch_size, (batch_index + 1) * self.batch_size), mode="wrap")

    def _shuffle_groups(self, random: np.random.Generator) -> np.ndarray:
        order = np.lexsort((random.random(len(self.people)), self.people))
        people = self.people[order]
        index_in_person = np.arange(len(order)) - np.searchsorted(people, people)
        groups = np.cumsum(index_in_person % self.group_size == 0) - 1
        return order[np.argsort(random.random(groups[-1] + 1)[groups], kind="stable")]
