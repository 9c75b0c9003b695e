"""Groups of tracks in one round of linking, and the features of a pair of groups."""

import numpy as np

from reidkit.matching import parameters as p
from reidkit.matching.normalization import NormalizedTracks
from reidkit.matching.scorer import Features, Scorer, build_pair_features
from reidkit.runtime.calibration import to_log_similarity
from reidkit.vectors import l2_normalize, sum_groups

BLOCK_SIZE = 4096


class Groups:
    """Methods take two broadcastable arrays of group indices, and return a value for each pair."""

    def __init__(self, tracks: NormalizedTracks, labels: np.ndarray, cannot_link: np.ndarray, scorer: Scorer) -> None:
        self.count, self._scorer = int(labels.max()) + 1, scorer
        self.first_rows = np.unique(labels, return_index=True)[1]
        track_weights = tracks.table.weights.astype(np.float32)
        sums = sum_groups(tracks.table.vectors * track_weights[:, None], labels)
        self.vectors = l2_normalize(sums)
        self.weights = np.bincount(labels, tracks.table.weights)
        self.sizes = np.bincount(labels)
        totals = self.weights.clip(1e-9)
        self._lengths = np.linalg.norm(sums, axis=1) / totals
        squares = np.bincount(labels, track_weights**2) / totals**2
        self._cohesions = np.where(self.sizes > 1, (self._lengths**2 - squares) / (1 - squares).clip(1e-6), -1)
        """The mean cosine of two tracks of the group."""
        self._statistics = {
            name: np.bincount(labels, values * track_weights) / totals for name, values in tracks.statistics.items()
        } | {"low_evidence": 1 / (1 + self.weights)}
        self._first_ranks, self._last_ranks = np.full(self.count, tracks.ranks.max()), np.zeros(self.count, int)
        np.minimum.at(self._first_ranks, labels, tracks.ranks)
        np.maximum.at(self._last_ranks, labels, tracks.ranks)

        # Sets of pairs are sorted arrays of codes, each with a sentinel at its end.
        codes = np.unique(np.sort(labels[cannot_link], axis=1) @ [self.count, 1])
        self.cannot_link = np.column_stack(np.divmod(codes, self.count))
        self._cannot_link_codes = np.append(codes, self.count**2)
        self._camera_count = int(tracks.cameras.max()) + 1
        codes, entries = np.unique(labels * self._camera_count + tracks.cameras, return_inverse=True)
        self._track_counts, self._occupancies = np.bincount(entries), np.bincount(entries, tracks.occupancies)
        self._camera_codes = np.append(codes, self.count * self._camera_count)
        self._camera_counts = np.bincount(codes // self._camera_count)

    def is_forbidden(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        codes = np.minimum(first, second) * self.count + np.maximum(first, second)
        return (first == second) | (self._cannot_link_codes[self._cannot_link_codes.searchsorted(codes)] == codes)

    def is_adjacent(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        gaps = (np.abs(self._first_ranks[a] - self._last_ranks[b]) for a, b in ((first, second), (second, first)))
        return np.minimum(*gaps) <= p.ADJACENT_TRACKS

    def compare_cameras(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The number of shared cameras, and how often two different people with these tracks would co-occur there."""
        is_swapped = self._camera_counts[first] > self._camera_counts[second]
        fewer, more = np.where(is_swapped, second, first).ravel(), np.where(is_swapped, first, second).ravel()
        counts = self._camera_counts[fewer]
        pairs = np.arange(len(fewer)).repeat(counts)
        # Each pair is expanded to the cameras of the group that has fewer.
        entries = np.arange(len(pairs)) + (self._camera_counts.cumsum()[fewer] - counts.cumsum())[pairs]
        codes = more[pairs] * self._camera_count + self._camera_codes[entries] % self._camera_count
        other_entries = self._camera_codes.searchsorted(codes)
        is_shared = self._camera_codes[other_entries] == codes
        pairs, entries, other_entries = pairs[is_shared], entries[is_shared], other_entries[is_shared]
        overlaps = sum(
            self._track_counts[a] * self._occupancies[b]
            for a, b in ((entries, other_entries), (other_entries, entries))
        )
        shared_counts, expected_overlaps = (np.bincount(pairs, values, len(fewer)) for values in (None, overlaps))
        return shared_counts.reshape(is_swapped.shape), expected_overlaps.reshape(is_swapped.shape)

    def build_features(self, first: np.ndarray, second: np.ndarray) -> Features:
        first, second = np.broadcast_arrays(first, second)
        means = {name: (values[first] + values[second]) / 2 for name, values in self._statistics.items()}
        excess = to_log_similarity(self._compute_cosines(first, second)) - means["mean"]
        conditions = {name: means[name] for name in ("low_evidence", "hidden", "gray")}
        features = build_pair_features(self._scorer, excess, means["std"], conditions, camera_mean=means["camera_mean"])
        return features | {"few_people": (1 + means["people_count"]) ** -2.0, "small_camera": means["small_camera"]}

    def compute_separations(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """By how much the log similarity within each group (rows) exceeds that between the two. 0 for one track."""
        cosines = self._compute_cosines(first, second) * self._lengths[first] * self._lengths[second]
        separations = to_log_similarity(self._cohesions[[first, second]]) - to_log_similarity(cosines)
        return separations.clip(0) / self._scorer.scale

    def _compute_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        blocks = zip(*(np.array_split(side, side.size // BLOCK_SIZE + 1) for side in (first, second)), strict=True)
        return np.concatenate([np.einsum("...d,...d", self.vectors[a], self.vectors[b]) for a, b in blocks])

    def compute_llrs(self, first: np.ndarray, second: np.ndarray, shares_camera: np.ndarray) -> np.ndarray:
        features = self.build_features(first, second)
        same_camera, cross_camera = (self._scorer.predict(name, features) for name in ("same_camera", "cross_camera"))
        return np.where(shares_camera, same_camera, cross_camera).clip(-50, 50)
