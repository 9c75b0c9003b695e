"""Ranking stored tracks by their similarity to an example."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from reidkit.directories import format_path
from reidkit.matching import parameters as p
from reidkit.matching.matcher import score_query
from reidkit.matching.significance import select_by_fdr
from reidkit.matching.table import TrackTable
from reidkit.media.photo import from_jpeg, limit_height, to_jpeg
from reidkit.runs.recordings import embed_stored_crops
from reidkit.runtime.runner import Runner
from reidkit.store.rows import Sighting, TrackFilter
from reidkit.store.store import Store
from reidkit.tracking.color import to_gray
from reidkit.tracking.embedding import embed_crops
from reidkit.tracking.observations import MAX_CROP_HEIGHT

EXTRA_CANDIDATES = 300
"""This many tracks beyond `top` are scored against their cameras' cohorts."""
MAX_FEEDBACK_TRACKS = 16
"""This many confirmed tracks are embedded again in grayscale, and checked for co-occurrence, in each search."""
SOURCE_OFFSET_S = 1e9
"""Separates the sources on a timeline, so that their tracks never co-occur."""


@dataclass(frozen=True)
class Query:
    title: str
    vectors: np.ndarray
    gray_vectors: np.ndarray
    """Examples of the person for the color tracks, and for the grayscale ones."""
    images: list[bytes]
    positive_ids: dict[Path, set[int]] = field(default_factory=dict)
    """By run, the ids of the tracks that are known to be the person."""
    negative_ids: dict[Path, set[int]] = field(default_factory=dict)
    """By run, the ids of the tracks that are known to be somebody else."""
    person: str | None = None
    """The name that a review has confirmed for the example."""

    def add_feedback(
        self, store: Store, embedder: Runner, confirmed: Sequence[int] = (), rejected: Sequence[int] = ()
    ) -> "Query":
        """The query with more track ids that are known to be the person, or not to be."""
        new_ids = sorted(set(confirmed) - self.positive_ids.get(store.directory, set()))
        vectors = store.vectors.get_by_ids(embedder.fingerprint, new_ids)[1]
        jpegs = [
            crop.jpeg for track_id in new_ids[-MAX_FEEDBACK_TRACKS:] for crop in store.tracks.get_crops(track_id, 1)
        ]
        negative_ids = {*self.negative_ids.get(store.directory, ()), *rejected}
        return replace(
            self,
            vectors=np.concatenate([self.vectors, vectors]) if len(vectors) else self.vectors,
            gray_vectors=np.concatenate([self.gray_vectors, _embed_gray(embedder, jpegs)])
            if jpegs
            else self.gray_vectors,
            positive_ids=self.positive_ids | {store.directory: {*self.positive_ids.get(store.directory, ()), *new_ids}},
            negative_ids=self.negative_ids | {store.directory: negative_ids},
        )


@dataclass(frozen=True)
class SearchResult:
    run: Path
    sighting: Sighting
    score: float
    """1 for the example itself, and about 0 for a stranger on that camera."""
    chance: float
    """The false-match probability for one stranger's track on that camera."""
    likely: bool = False

    def as_dict(self) -> dict[str, object]:
        figures = {"score": round(self.score, 4), "chance": float(f"{self.chance:.2g}"), "likely": self.likely}
        return self.sighting.as_dict() | figures | {"run": format_path(self.run)}


@dataclass(frozen=True)
class Ranking:
    results: list[SearchResult]
    """The likely matches and then the others, each in descending order of score."""
    report: Path | None = None

    @property
    def likely(self) -> int:
        """How many of the first are likely matches."""
        return sum(result.likely for result in self.results)


def build_crop_query(title: str, crop: np.ndarray, embedder: Runner) -> Query:
    images = [to_jpeg(limit_height(crop, MAX_CROP_HEIGHT))]
    return Query(title, embed_crops(embedder, [crop]), _embed_gray(embedder, images), images)


def build_track_query(store: Store, sighting: Sighting, embedder: Runner) -> Query:
    crops, vectors = (
        store.tracks.get_crops(sighting.id),
        store.vectors.get_by_ids(embedder.fingerprint, [sighting.id])[1],
    )
    vectors = vectors if len(vectors) else embed_stored_crops(embedder, [crops])
    person, images = sighting.person if sighting.confirmed else None, [crop.jpeg for crop in crops]
    gray_vectors = _embed_gray(embedder, images) if images else vectors
    return Query(sighting.reference, vectors, gray_vectors, images, {store.directory: {sighting.id}}, person=person)


def _embed_gray(embedder: Runner, jpegs: list[bytes]) -> np.ndarray:
    return embed_crops(embedder, [to_gray(from_jpeg(jpeg)) for jpeg in jpegs])


def rank_tracks(
    stores: Sequence[Store], embedder: Runner, query: Query, track_filter: TrackFilter, top: int
) -> Ranking:
    """If reviews have confirmed or rejected tracks as the example's person, they are added as feedback."""
    ranking = None if query.person else _rank(stores, embedder, query, track_filter, top)
    likely = [result.sighting for result in ranking.results if result.likely] if ranking else []
    people = {sighting.person for sighting in likely if sighting.confirmed}
    people = people or {sighting.person for sighting in likely if sighting.status == "named"}
    person = query.person or (people.pop() if len(people) == 1 else None)
    refined = query
    for store in stores:
        reviews, positive_ids = store.reviews.get_constraints(), query.positive_ids.get(store.directory, set())
        confirmed = [key for key, name in reviews.confirmed.items() if name == person]
        rejected = [key for key, name in reviews.confirmed.items() if person and name != person]
        rejected += [key for key, name in reviews.rejected if name == person]
        rejected += [key for pair in reviews.different if positive_ids & set(pair) for key in set(pair) - positive_ids]
        if (confirmed or rejected) and positive_ids.isdisjoint(rejected):
            refined = refined.add_feedback(store, embedder, confirmed, rejected)
    return ranking if ranking and refined is query else _rank(stores, embedder, refined, track_filter, top)


def _rank(stores: Sequence[Store], embedder: Runner, query: Query, track_filter: TrackFilter, top: int) -> Ranking:
    means = np.column_stack([query.vectors.mean(axis=0), query.gray_vectors.mean(axis=0)])
    results, searched_count, run_by_content = list[SearchResult](), 0, dict[str, Path]()
    for store in stores:
        with store.transaction(write=False):
            excluded_ids = query.negative_ids.get(store.directory, set())
            track_ids, count = _find_candidates(store, embedder.fingerprint, means, track_filter, excluded_ids, top)
            run_results = list(_score_candidates(store, embedder, query, track_ids))
            # A video that several runs contain is reported for the first of them.
            for video in {result.sighting.video for result in run_results} if len(stores) > 1 else ():
                content = source.content.sha256 if (source := store.sources.find_by_name(video)) else ""
                if content and run_by_content.setdefault(content, store.directory) != store.directory:
                    run_results = [result for result in run_results if result.sighting.video != video]
        results, searched_count = results + run_results, searched_count + count
    results = _mark_likely(results, searched_count)
    return Ranking(sorted(results, key=lambda result: (not result.likely, -result.score))[:top])


def _mark_likely(results: list[SearchResult], searched_count: int) -> list[SearchResult]:
    """By the false discovery rate. Of two co-occurring tracks, only the better match can be likely."""
    results = sorted(results, key=lambda result: result.chance)
    is_significant = select_by_fdr(np.array([result.chance for result in results]), p.LIKELY_RATE, searched_count)
    likely_by_video: dict[tuple[Path, str], list[Sighting]] = defaultdict(list)
    for index in np.flatnonzero(is_significant).tolist():
        result = results[index]
        likely = likely_by_video[result.run, result.sighting.video]
        if not result.chance or not any(_are_cooccurring(result.sighting, sighting) for sighting in likely):
            likely.append(result.sighting)
            results[index] = replace(result, likely=True)
    return results


def _are_cooccurring(first: Sighting, second: Sighting) -> bool:
    """For two tracks of one video."""
    overlap_s = min(first.end_s, second.end_s) - max(first.start_s, second.start_s)
    return first.id != second.id and overlap_s > p.GLIMPSE_S


def _find_other_people(store: Store, positive_ids: set[int]) -> set[int]:
    """The ids of the tracks that co-occur with one of `positive_ids`, and of the other tracks of their identities."""
    examples = store.sightings.get_by_ids(sorted(positive_ids)[-MAX_FEEDBACK_TRACKS:]).values()
    cooccurring = [
        sighting
        for example in examples
        for sighting in store.sightings.list_overlapping(example.video, example.start_s, example.end_s)
        if _are_cooccurring(example, sighting)
    ]
    identities = {sighting.identity for sighting in cooccurring} - {example.identity for example in examples}
    members = (store.identities.get_members(identity) for identity in identities if identity)
    return {sighting.id for sighting in cooccurring}.union(*members)


def _find_candidates(
    store: Store, model: str, means: np.ndarray, track_filter: TrackFilter, excluded_ids: set[int], top: int
) -> tuple[list[int], int]:
    """The ids of the tracks that are nearest to any column of `means`, and how many tracks were searched."""
    allowed_ids = None if track_filter == TrackFilter() else store.sightings.list_ids(track_filter)
    track_ids, cosines = store.vectors.compute_cosines(model, means, allowed_ids)
    mask, count = ~np.isin(track_ids, list(excluded_ids)), top + EXTRA_CANDIDATES
    if mask.sum() > count:
        nearest = [np.argpartition(-column, count)[:count] for column in cosines[mask].T]
        return track_ids[mask][np.unique(nearest)].tolist(), len(track_ids)
    return track_ids[mask].tolist(), len(track_ids)


def _score_candidates(store: Store, embedder: Runner, query: Query, track_ids: list[int]) -> Iterator[SearchResult]:
    sightings, ids_by_camera = store.sightings.get_by_ids(track_ids), defaultdict(list)
    positive_ids = query.positive_ids.get(store.directory, set())
    other_people = _find_other_people(store, positive_ids)
    for sighting in sightings.values():
        ids_by_camera[sighting.camera].append(sighting.id)
    for camera, camera_ids in ids_by_camera.items():
        table = _read_table(store, embedder.fingerprint, camera_ids)
        cohort_tracks = _read_table(store, embedder.fingerprint, store.tracks.sample(camera, p.COHORT_SIZE))
        for is_gray in set(table.is_gray.tolist()):
            tracks, examples = table.take(table.is_gray == is_gray), query.gray_vectors if is_gray else query.vectors
            scores, probabilities = score_query(examples, tracks, cohort_tracks, embedder.card.calibration)
            for key, score, probability in zip(
                tracks.keys.tolist(), scores.tolist(), probabilities.tolist(), strict=True
            ):
                figures = (1.0, 0.0) if key in positive_ids else (score, 1.0 if key in other_people else probability)
                yield SearchResult(store.directory, sightings[key], *figures)


def _read_table(store: Store, model: str, track_ids: list[int]) -> TrackTable:
    keys, vectors = store.vectors.get_by_ids(model, track_ids)
    source_ids, starts, ends, weights, visible, is_gray = store.tracks.read_columns_by_ids(keys.tolist()).T
    offsets = source_ids * SOURCE_OFFSET_S
    return TrackTable(
        keys, offsets + starts, offsets + ends, vectors, weights, visible, is_gray > 0, keys, starts * np.nan
    )
