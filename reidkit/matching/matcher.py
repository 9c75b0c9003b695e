"""The matcher: which tracks of one camera get which names. Files, cameras and `search` all use it."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from reidkit.errors import UsageError
from reidkit.gallery.loading import Gallery, Photo
from reidkit.matching import parameters as p
from reidkit.matching.cohort import Cohort, build_cohort
from reidkit.matching.pooling import pool_evidence
from reidkit.matching.reviews import ReviewConstraints
from reidkit.matching.scorer import Scorer
from reidkit.matching.table import TrackTable
from reidkit.runtime.calibration import interpolate_crop_cosine

BATCH_SIZE = 512
"""Stored tracks are matched in batches of this size, each with its own cohort."""

Status = Literal["named", "unsure", "unknown"]


class Match(NamedTuple):
    status: Status
    person: str | None = None
    """The best-matching person; None if the track is unknown."""
    score: float = 0.0
    """The cosine between the track and that person's template."""
    false_match_probability: float = 1.0
    """That a stranger's track matches anyone in the gallery this well."""
    runner_up: str | None = None
    """The second person, if the track is unsure because both match about equally."""


UNKNOWN = Match("unknown")


class _Candidate(NamedTuple):
    llr: float
    person: str
    cosine: float
    false_match_probability: float


def check_false_match_rate(false_match_rate: float) -> None:
    if not 0 < false_match_rate < 1:
        raise UsageError(f"the false-match rate must be above 0 and below 1, such as 0.01, got {false_match_rate}")


def match_tracks(
    gallery: Gallery, tracks: TrackTable, false_match_rate: float = 0.01, reviews: ReviewConstraints | None = None
) -> dict[int, Match]:
    """By key, the named and the unsure among all the closed tracks of one camera."""
    matcher, matches = Matcher(reviews), dict[int, Match]()
    tracks = pool_evidence(tracks, gallery, reviews or ReviewConstraints())
    order = np.argsort(tracks.ends, kind="stable")
    for start in range(0, len(order), BATCH_SIZE):
        batch = tracks.take(order[start : start + BATCH_SIZE])
        matches |= matcher(gallery, batch, np.full(len(batch), false_match_rate), np.ones(len(batch), bool))
    return matches


class Matcher:
    """Matches one camera's tracks in batches, and keeps the recent tracks as the cohort of later batches."""

    def __init__(self, reviews: ReviewConstraints | None = None) -> None:
        self._reviews = reviews or ReviewConstraints()
        self._history: TrackTable | None = None
        self._last_end_times: dict[str, float] = defaultdict(lambda: -math.inf)

    def __call__(
        self, gallery: Gallery, tracks: TrackTable, rates: np.ndarray, is_closed: np.ndarray
    ) -> dict[int, Match]:
        """By key, the named and the unsure. `rates` are false-match rates. Open tracks may be passed again."""
        all_tracks = TrackTable.concatenate([self._history, tracks]) if self._history else tracks
        scorer, candidates = Scorer(gallery.calibration), dict[int, list[_Candidate]]()
        for is_gray in set(tracks.is_gray.tolist()):
            rows, cohort = np.flatnonzero(tracks.is_gray == is_gray), build_cohort(all_tracks, is_gray, scorer)
            subset = _find_candidates(gallery.grayscale if is_gray else gallery, cohort, tracks.take(rows), rates[rows])
            candidates |= {int(rows[index]): ranked for index, ranked in subset.items()}
        matches = self._assign_names(tracks, candidates, rates, interpolate_crop_cosine(gallery.calibration, 1))
        for row, match in matches.items():
            if match.status == "named" and match.person and is_closed[row]:
                self._last_end_times[match.person] = max(tracks.ends[row], self._last_end_times[match.person])
        is_final = np.concatenate([np.ones(len(all_tracks) - len(tracks), bool), is_closed])
        self._history = all_tracks.take(np.flatnonzero(is_final)[-p.COHORT_SIZE :])
        return {int(tracks.keys[row]): match for row, match in matches.items()}

    def _assign_names(
        self, tracks: TrackTable, candidates: dict[int, list[_Candidate]], rates: np.ndarray, same_person_cosine: float
    ) -> dict[int, Match]:
        """Greedy, with temporal exclusion. Weighting the order keeps a glimpse from taking a long track's name."""

        def get_priority(row: int) -> float:
            return candidates[row][0].llr * tracks.weights[row] / (tracks.weights[row] + 1)

        matches: dict[int, Match] = {}
        named_rows: dict[str, list[int]] = defaultdict(list)
        for row in sorted(candidates, key=get_priority, reverse=True):
            available = [
                candidate
                for candidate in candidates[row]
                if self._is_available(candidate.person, tracks, row, named_rows[candidate.person])
            ]
            best = (available or candidates[row])[0]
            is_named = (
                len(available) == 1
                and best.false_match_probability <= rates[row]
                and tracks.weights[row] >= p.MIN_WEIGHT
            )
            if is_named and best.false_match_probability > p.NARROW_MATCH_FACTOR * rates[row]:
                better = {other: matches[other].false_match_probability for other in named_rows[best.person]}
                is_named = not _is_contradicted(tracks, row, best, better, same_person_cosine)
            if is_named and self._reviews.allows(int(tracks.keys[row]), best.person):
                named_rows[best.person].append(row)
            runner_up = available[1].person if len(available) > 1 else None
            matches[row] = Match("named" if is_named else "unsure", *best[1:], runner_up)
        return matches

    def _is_available(self, person: str, tracks: TrackTable, row: int, named_rows: list[int]) -> bool:
        """Whether `person` is on no other track at the same time."""
        overlaps = (tracks.starts[row] <= tracks.ends[named_rows]) & (tracks.starts[named_rows] <= tracks.ends[row])
        return tracks.starts[row] > self._last_end_times[person] and not overlaps.any()


def _is_contradicted(
    tracks: TrackTable, row: int, candidate: _Candidate, named: dict[int, float], same_person_cosine: float
) -> bool:
    """Whether the name is on a dissimilar track that matches far better, or that co-occurs with the pool of `row`.

    `named` has the rows that have the name, best first, each with its false-match probability.
    """
    rows = [other for other in named if tracks.is_gray[other] == tracks.is_gray[row]]  # else cosines do not compare
    if not rows or tracks.vectors[row] @ tracks.vectors[rows[0]] >= same_person_cosine:
        return False
    pool = tracks.take(tracks.chain_ids == tracks.chain_ids[row])
    is_outranked = named[rows[0]] < p.NARROW_MATCH_FACTOR * candidate.false_match_probability
    return is_outranked or bool(pool.compute_cooccurrence(tracks.take(np.array(rows))).any())


def _find_candidates(
    gallery: Gallery, cohort: Cohort, tracks: TrackTable, rates: np.ndarray
) -> dict[int, list[_Candidate]]:
    """For each row that is at least unsure: the best person, and a second within `MIN_LLR_MARGIN`."""
    scorer, templates = Scorer(gallery.calibration), gallery.templates
    indices, cosines = _find_nearest_templates(gallery, cohort, tracks)
    features = cohort.build_name_features(tracks, templates, indices)
    llrs, probabilities = scorer.score_names(features, len(templates.vectors))
    max_probabilities, candidates = np.minimum(p.UNSURE_RATE_FACTOR * rates, (1 + rates) / 2), {}
    for row in np.flatnonzero(probabilities.min(axis=1) <= max_probabilities).tolist():
        names = [gallery.names[index] for index in templates.person_indices[indices[row]]]
        ranked = sorted(map(_Candidate, llrs[row].tolist(), names, cosines[row].tolist(), probabilities[row].tolist()))
        candidates[row] = [candidate for candidate in ranked[::-1] if ranked[-1].llr - candidate.llr < p.MIN_LLR_MARGIN]
    return candidates


def _find_nearest_templates(gallery: Gallery, cohort: Cohort, tracks: TrackTable) -> tuple[np.ndarray, np.ndarray]:
    """For each track, the indices of the best templates of its two best people, and their cosines with it."""
    vectors, person_indices, _ = gallery.templates
    scores = tracks.vectors @ vectors.T
    scores -= vectors @ cohort.center
    columns = [scores.argmax(axis=1)]
    if len(gallery.names) > 1:
        scores[person_indices[columns[0], None] == person_indices] = -np.inf
        columns.append(scores.argmax(axis=1))
    indices = np.column_stack(columns)
    return indices, np.einsum("tpd,td->tp", vectors[indices], tracks.vectors)


def score_query(
    examples: np.ndarray, tracks: TrackTable, cohort_tracks: TrackTable, calibration: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Each track's score with `examples` of one person, and its false-match probability. All tracks are gray, or none.

    The score is the cosine, rescaled so that 0 is the mean of the strangers among `cohort_tracks`.
    """
    gallery, scorer = (
        Gallery([Photo(Path(), "", None, 0, 0)] * len(examples), examples, calibration),
        Scorer(calibration),
    )
    is_gray = bool(tracks.is_gray[0])
    cohort = build_cohort(cohort_tracks if (cohort_tracks.is_gray == is_gray).any() else tracks, is_gray, scorer)
    features = cohort.build_name_features(
        tracks, gallery.templates, _find_nearest_templates(gallery, cohort, tracks)[0]
    )
    scores = -np.expm1(-(features["excess"][:, 0] * scorer.scale).clip(-math.log(2)))
    return scores, scorer.score_names(features, len(gallery.templates.vectors))[1][:, 0]
