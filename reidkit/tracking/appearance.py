"""Normalizes distances between embeddings with statistics that are learned for each camera while tracking."""

from collections.abc import Sequence

from reidkit.runtime.calibration import get_crop_distances
from reidkit.runtime.card import ModelCard

PRIOR_WEIGHT = 4.0
MAX_WEIGHT = 500.0


class AppearanceScale:
    """Running means of a crop's cosine distance to its own track (genuine) and to concurrent tracks (impostor).

    Both vary widely between embedders and between sites, so the tracker has no threshold on a raw cosine.
    """

    def __init__(self, card: ModelCard) -> None:
        self._genuine, self._impostor = map(_RunningMean, get_crop_distances(card.calibration))
        self._update_normalization()

    def compute_distance(self, similarity: float) -> float:
        """The normalized distance for a mean cosine: about 0 for crops of one person, and 1 for crops of two."""
        return (1 - float(similarity) - self._offset) / self._range

    def update(self, genuine_similarity: float, impostor_similarities: Sequence[float], weight: float) -> None:
        self._genuine.add(min(1 - genuine_similarity, 2 * self._genuine.value + 1e-3), weight)
        if impostor_similarities:
            self._impostor.add(1 - sum(impostor_similarities) / len(impostor_similarities), weight)
        self._update_normalization()

    def _update_normalization(self) -> None:
        # Stationary people yield a genuine distance that is too small for when they turn, so it has a lower bound.
        self._offset = max(self._genuine.value, 0.25 * self._impostor.value, 1e-4)
        self._range = max(self._impostor.value - self._offset, self._offset / 2)


class _RunningMean:
    def __init__(self, prior: float) -> None:
        self.value, self._weight = prior, PRIOR_WEIGHT

    def add(self, value: float, weight: float) -> None:
        self._weight = min(self._weight + weight, MAX_WEIGHT)
        self.value += (value - self.value) * weight / self._weight
