"""Pairs of crops on which a fine-tuned embedder is compared with its initial weights."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reidkit.datasets.samples import Sample

MIN_OVERLAP_MS = 500
"""Shorter overlaps occur where one person's track is handed over to a new one."""


class PersonPairs(NamedTuple):
    """One held-out person's pairs, each array (N, 2) of crop indices."""

    genuine: np.ndarray
    impostor: np.ndarray


def list_labeled_pairs(samples: Sequence[Sample]) -> list[PersonPairs]:
    """Genuine pairs span two cameras, or two tracks or files if `samples` has one camera. So do impostor pairs."""
    has_several_cameras = len({sample.camera for sample in samples}) > 1
    views = np.array([str(sample.camera if has_several_cameras else sample.origin) for sample in samples])
    people = np.array([sample.person for sample in samples])
    person_pairs = []
    for person in np.unique(people):
        rows = np.flatnonzero(people == person)
        spans_views = views[rows, None] != views
        masks = spans_views & (people == person), spans_views & (people != person)
        person_pairs.append(PersonPairs(*(_to_pairs(rows, mask) for mask in masks)))
    return [pairs for pairs in person_pairs if len(pairs.genuine) and len(pairs.impostor)]


def list_label_free_pairs(samples: Sequence[Sample], anchor_count: int) -> list[PersonPairs]:
    """Return the pairs that a harvest's file names prove, for each person among the first `anchor_count` samples.

    Two crops of one track show one person. Two tracks that overlap in time in one recording show two people.
    """
    rows_by_track, times_by_track = defaultdict(list), defaultdict(list)
    for row, sample in enumerate(samples):
        track, _, time_ms = sample.path.stem.rpartition("_")
        if sample.track and track == sample.track and time_ms.isdecimal():
            rows_by_track[track].append(row)
            times_by_track[track].append(int(time_ms))
    spans_by_recording: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for track, times in times_by_track.items():
        spans_by_recording[track.partition("_")[2]][track] = min(times), max(times)

    genuine: dict[str, list[tuple[int, int]]] = defaultdict(list)
    impostor: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for spans in spans_by_recording.values():
        for track, (start, end) in spans.items():
            if not (anchor_rows := [row for row in rows_by_track[track] if row < anchor_count]):
                continue
            concurrent_rows = [
                row
                for other_track, (other_start, other_end) in spans.items()
                if other_track != track and min(end, other_end) - max(start, other_start) >= MIN_OVERLAP_MS
                for row in rows_by_track[other_track]
            ]
            for anchor in anchor_rows:
                genuine[samples[anchor].person] += [(anchor, row) for row in anchor_rows if row > anchor]
                impostor[samples[anchor].person] += [(anchor, row) for row in concurrent_rows]
    people = [person for person in genuine if genuine[person] and impostor[person]]
    return [PersonPairs(np.array(genuine[person]), np.array(impostor[person])) for person in people]


def compute_separations(vectors: np.ndarray, person_pairs: Sequence[PersonPairs]) -> np.ndarray:
    """Return for each person the gap between the mean genuine and impostor cosines, in impostor standard deviations.

    Unlike rank-1 and mAP, this does not saturate among the few people of a validation set.
    """
    cosines = [[np.einsum("ij,ij->i", *vectors[indices.T]) for indices in pairs] for pairs in person_pairs]
    impostor_std = np.concatenate([impostor for _, impostor in cosines]).std()
    return np.array([genuine.mean() - impostor.mean() for genuine, impostor in cosines]) / max(impostor_std, 1e-6)


def _to_pairs(rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
    row_indices, columns = mask.nonzero()
    return np.column_stack([rows[row_indices], columns])
