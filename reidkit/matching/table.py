"""Tracks as columns, the input of matching and linking."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from reidkit.matching import parameters as p
from reidkit.tracking.boxes import compute_centers, compute_sizes
from reidkit.tracking.track import Track


@dataclass(frozen=True, eq=False)
class TrackTable:
    keys: np.ndarray
    """A unique integer for each track."""
    starts: np.ndarray
    ends: np.ndarray
    """Seconds on the camera's timeline, which is the concatenation of its recordings."""
    vectors: np.ndarray
    weights: np.ndarray
    visible: np.ndarray
    is_gray: np.ndarray
    chain_ids: np.ndarray
    """Tracks that continue each other across files share the key of the first."""
    clocks: np.ndarray
    """Each start in seconds since 1970, or NaN."""
    displacements: np.ndarray = field(default_factory=lambda: np.empty(0))
    """See `compute_displacement`. NaN, the default, is unknown."""

    def __post_init__(self) -> None:
        if self.displacements is None or len(self.displacements) != len(self.keys):
            object.__setattr__(self, "displacements", np.full(len(self.keys), np.nan))

    @classmethod
    def from_tracks(cls, tracks: Sequence[Track]) -> "TrackTable":
        rows = (
            (
                track.number,
                track.start,
                track.end,
                track.vector,
                track.weight,
                track.visibility.visible_fraction,
                track.visibility.is_gray,
            )
            for track in tracks
        )
        keys, starts, ends, vectors, weights, visible, is_gray = map(np.array, zip(*rows, strict=True))
        return cls(keys, starts, ends, vectors, weights, visible, is_gray, keys.copy(), np.full(len(keys), np.nan))

    @classmethod
    def concatenate(cls, tables: Sequence["TrackTable"]) -> "TrackTable":
        return cls(*(np.concatenate([getattr(table, column.name) for table in tables]) for column in fields(cls)))

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray | slice) -> "TrackTable":
        return TrackTable(*(column[rows] for column in vars(self).values()))

    def compute_cooccurrence(self, others: "TrackTable") -> np.ndarray:
        """Whether each track (rows) and each of `others` (columns) overlap for over half of the shorter one."""
        overlap = np.minimum(self.ends[:, None], others.ends) - np.maximum(self.starts[:, None], others.starts)
        shorter = np.minimum((self.ends - self.starts)[:, None], others.ends - others.starts)
        return (overlap > np.maximum(shorter / 2, p.GLIMPSE_S)) & (self.keys[:, None] != others.keys)


def compute_displacement(path: np.ndarray) -> float:
    """The range of a track's box centers, in box heights. NaN for an empty `path`."""
    if not len(path):
        return np.nan
    boxes = path[:, 2:]
    return float(np.ptp(compute_centers(boxes), axis=0).max() / max(np.median(compute_sizes(boxes)[:, 1]), 1))
