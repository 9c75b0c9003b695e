"""Ranking stored tracks by a description. Attributes are computed for each search, and never stored."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.matching.description.attributes import Term
from reidkit.matching.description.features import compute_color_features
from reidkit.matching.description.model import AttributeModel, compute_log_sigmoid, load_attribute_model
from reidkit.matching.description.parsing import Description
from reidkit.media.photo import from_jpeg
from reidkit.reports.ranking import write_ranking
from reidkit.runs.ranking import Ranking, SearchResult
from reidkit.runs.recordings import embed_missing_vectors
from reidkit.runtime.bundled import LARGE_EMBEDDER, SMALL_EMBEDDER
from reidkit.runtime.deferred import open_deferred_model
from reidkit.store.rows import Sighting, TrackFilter
from reidkit.store.store import Store
from reidkit.tracking.inspector import Extent

EXTRA_CANDIDATES = 200
"""The crops of this many people beyond `top` are read. The linear probe selects them."""
TRACKS_PER_IDENTITY, MIN_CROPS_PER_PERSON, LOOKUP_BLOCK_SIZE, SCORING_BLOCK_SIZE = 3, 2, 4096, 32
MIN_VISIBLE_FRACTION, MAX_TRACK_WEIGHT = 0.2, 5.0
MIN_LIKELY_SCORE = 0.5


@dataclass(frozen=True)
class DescriptionRanking(Ranking):
    notes: list[str] = field(default_factory=list)
    """Sentences that say which words were used, and which cameras are gray."""


class _TrackScore(NamedTuple):
    log_probability: float
    weight: float
    is_gray: bool
    sighting: Sighting


def search_by_description(
    stores: Sequence[Store],
    description: Description,
    track_filter: TrackFilter,
    top: int,
    device: str,
    output_directory: Path | None,
) -> DescriptionRanking:
    """`rank_by_description`, and then write the page."""
    ranking = rank_by_description(stores, description, track_filter, top, device)
    stores_by_directory = {store.directory: store for store in stores}
    entries = [(stores_by_directory[result.run], result.sighting, result.score) for result in ranking.results]
    page = write_ranking(entries, ranking.likely, description.title, [], stores, output_directory, ranking.notes)
    return replace(ranking, report=page)


def rank_by_description(
    stores: Sequence[Store], description: Description, track_filter: TrackFilter, top: int, device: str = "auto"
) -> DescriptionRanking:
    """Return the best track of each identity. A video that several runs contain is reported for the first of them."""
    results, gray_cameras = list[SearchResult](), set[str]()
    run_by_content: dict[str, Path] = {}
    for store in stores:
        model = _prepare_attribute_model(store, device)
        with store.transaction(write=False):
            duplicate_videos = {
                source.name
                for source in (store.sources.list_all() if len(stores) > 1 else ())
                if source.content.sha256
                and run_by_content.setdefault(source.content.sha256, store.directory) != store.directory
            }
            candidates = _select_candidates(store, model, description.terms, track_filter, top + EXTRA_CANDIDATES)
            for result, is_gray in _score_people(store, model, description.terms, candidates):
                if result.sighting.video not in duplicate_videos:
                    results.append(result)
                    gray_cameras.update([result.sighting.camera] * is_gray)
    notes = description.list_notes()
    if gray_cameras and any(term.to_grayscale() != term for term in description.terms):
        notes.append(f"On gray footage only light and dark count: {', '.join(sorted(gray_cameras))}.")
    return DescriptionRanking(sorted(results, key=lambda result: -result.score)[:top], notes=notes)


def _prepare_attribute_model(store: Store, device: str) -> AttributeModel:
    """A run whose embedder has no attribute model gets a second vector for each track, from its crops."""
    settings = store.get_settings()
    embedder_name = LARGE_EMBEDDER if settings.model == LARGE_EMBEDDER else SMALL_EMBEDDER
    model = load_attribute_model(embedder_name)
    if settings.model_fingerprint != model.embedder_fingerprint:
        embedder = open_deferred_model(embedder_name, "embedder", device)
        if embedder.fingerprint != model.embedder_fingerprint:
            raise ReidkitError("the attribute model was fitted on another bundled embedder; see tools/attributes")
        embed_missing_vectors(store, embedder)
    return model


def _select_candidates(
    store: Store, model: AttributeModel, terms: Sequence[Term], track_filter: TrackFilter, count: int
) -> list[int]:
    """Return the ids of the best tracks of the best `count` people. A track without an identity is one person."""
    allowed_ids = None if track_filter == TrackFilter() else store.sightings.list_ids(track_filter)
    weights, biases = model.get_probe(terms)
    track_ids, products = store.vectors.compute_cosines(model.embedder_fingerprint, weights, allowed_ids)
    if not len(track_ids):
        return []
    ranked_ids = track_ids[np.argsort(-compute_log_sigmoid(products + biases).sum(axis=1))]
    members: dict[int, list[int]] = defaultdict(list)
    for start in range(0, len(ranked_ids), LOOKUP_BLOCK_SIZE):
        block = ranked_ids[start : start + LOOKUP_BLOCK_SIZE].tolist()
        identities = store.identities.get_by_track_ids(block)
        for track_id in block:
            if (key := identities.get(track_id, -track_id)) in members or len(members) < count:
                members[key].append(track_id)
        if len(members) >= count:
            break
    return [track_id for member_ids in members.values() for track_id in member_ids[:TRACKS_PER_IDENTITY]]


def _score_tracks(
    store: Store, model: AttributeModel, terms: Sequence[Term], candidate_ids: list[int]
) -> Iterator[_TrackScore]:
    """Tracks without a vector or a crop are left out."""
    track_ids, vectors = store.vectors.get_by_ids(model.embedder_fingerprint, candidate_ids)
    *_, weights, visible_fractions, gray_flags = store.tracks.read_columns_by_ids(track_ids.tolist()).T
    sightings = store.sightings.get_by_ids(track_ids.tolist())
    person_keys = {track_id: _get_person_key(sighting) for track_id, sighting in sightings.items()}
    track_counts = Counter(person_keys.values())
    crop_limits = {
        track_id: math.ceil(MIN_CROPS_PER_PERSON / track_counts[key]) for track_id, key in person_keys.items()
    }
    for start in range(0, len(track_ids), SCORING_BLOCK_SIZE):
        crops = [
            (index, from_jpeg(crop.jpeg))
            for index, track_id in enumerate(track_ids[start : start + SCORING_BLOCK_SIZE].tolist(), start)
            for crop in store.tracks.get_crops(track_id, crop_limits[track_id])
        ]
        if not crops:
            continue
        crop_rows = [index for index, _ in crops]
        extents = [Extent(0.0, fraction) for fraction in visible_fractions[crop_rows].clip(MIN_VISIBLE_FRACTION, 1)]
        logits = model.predict_logits(vectors[crop_rows], compute_color_features([crop for _, crop in crops], extents))
        indices, first_crops, crop_counts = np.unique(crop_rows, return_index=True, return_counts=True)
        mean_logits = np.add.reduceat(logits, first_crops) / crop_counts[:, None]
        scores = model.score_terms(mean_logits, gray_flags[indices] > 0, terms).tolist()
        for index, log_probability in zip(indices.tolist(), scores, strict=True):
            weight, sighting = min(max(weights[index], 1e-3), MAX_TRACK_WEIGHT), sightings[track_ids[index]]
            yield _TrackScore(log_probability, weight, bool(gray_flags[index]), sighting)


def _get_person_key(sighting: Sighting) -> int:
    return sighting.identity or -sighting.id


def _score_people(
    store: Store, model: AttributeModel, terms: Sequence[Term], candidate_ids: list[int]
) -> Iterator[tuple[SearchResult, bool]]:
    """Yield each person's result, and whether any of their tracks is gray. Longer tracks count more."""
    people: dict[int, list[_TrackScore]] = defaultdict(list)
    for track_score in _score_tracks(store, model, terms, candidate_ids):
        people[_get_person_key(track_score.sighting)].append(track_score)
    for rows in people.values():
        log_probabilities, track_weights, are_gray, members = zip(*rows, strict=True)
        log_probability = float(np.average(log_probabilities, weights=track_weights))
        score = math.exp(log_probability / len(terms))
        best = members[int(np.argmax(np.add(log_probabilities, np.log(track_weights))))]
        chance = -math.expm1(log_probability)
        yield SearchResult(store.directory, best, score, chance, score >= MIN_LIKELY_SCORE), any(are_gray)
