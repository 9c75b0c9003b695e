"""Searching the stored tracks of earlier runs."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from reidkit.directories import format_path
from reidkit.errors import UsageError
from reidkit.files import compute_fingerprint
from reidkit.gallery.loading import Gallery
from reidkit.reports.ranking import write_ranking
from reidkit.runs.cameras import assign_cameras
from reidkit.runs.queries import Point, read_query
from reidkit.runs.ranking import Ranking, rank_tracks
from reidkit.runs.recordings import KEY_STRIDE, Recording, StoredTracks, embed_missing_vectors
from reidkit.runs.refresh import refresh_store
from reidkit.runs.writer import RunWriter
from reidkit.runtime.models import Model, find_stored_model, resolve_model_paths
from reidkit.runtime.runner import Runner
from reidkit.runtime.server.protocol import ModelPaths
from reidkit.store.rows import Review, Source, TrackFilter
from reidkit.store.settings import RunSettings
from reidkit.store.store import Store

log = logging.getLogger(__name__)


def get_run_model_paths(settings: RunSettings, detector: Model, model: Model, inspector: Model) -> ModelPaths:
    """Each model that is None is the run's own, or the bundled one if that file no longer exists."""
    return resolve_model_paths(
        detector or find_stored_model(settings.detector, "detector"),
        model or find_stored_model(settings.model, "embedder"),
        find_stored_model(settings.inspector, "inspector") if inspector is None else inspector,
    )


def check_limits(stores: Sequence[Store], limits: TrackFilter) -> None:
    """A filter that no track can pass is refused, since an empty result would read as 'not seen'."""
    cameras = sorted({camera for store in stores for camera in store.sources.list_cameras()})
    if unknown_cameras := [camera for camera in limits.cameras if camera not in cameras]:
        raise UsageError(f"no camera is called {unknown_cameras[0]!r}; the cameras are {', '.join(cameras[:20])}")
    if limits.uses_clock:
        sources = [source for store in stores for source in store.sources.list_all() if source.status != "failed"]
        if not any(source.start for source in sources):
            raise UsageError("these videos have no clock times; give seconds, or read them again with --start-time")
        if excluded_count := sum(not source.start for source in sources):
            log.warning("%d video(s) have no clock time, and are left out", excluded_count)


def search_by_example(
    stores: Sequence[Store],
    example: str,
    point: Point,
    embedder: Runner,
    open_detector: Callable[[], Runner],
    limits: TrackFilter,
    result_count: int,
    output_directory: Path | None,
) -> Ranking:
    """Rank the tracks of `stores` by their similarity to `example`, and write the page."""
    query = read_query(stores, example, point, embedder, open_detector)
    for store in stores:
        store.copy_if_read_only()
        refresh_store(store, embedder)
    ranking = rank_tracks(stores, embedder, query, limits, result_count)
    stores_by_directory = {store.directory: store for store in stores}
    entries = [(stores_by_directory[result.run], result.sighting, result.score) for result in ranking.results]
    page = write_ranking(entries, ranking.likely, query.title, query.images, stores, output_directory)
    return replace(ranking, report=page)


def copy_matching_tracks(
    stores: Sequence[Store],
    target: Store,
    embedder: Runner,
    gallery: Gallery,
    false_match_rate: float,
    limits: TrackFilter,
) -> None:
    """Make the search run `target` hold the tracks of `stores` that match `gallery` and pass `limits`."""
    first_keys = {store: number * KEY_STRIDE for number, store in enumerate(stores, 1)}
    nameable_keys = None
    if limits != TrackFilter():
        nameable_keys = {
            first_keys[store] + track_id for store in stores for track_id in store.sightings.list_ids(limits)
        }
    reviews: dict[int, list[Review]] = {}
    for store in stores:
        store.copy_if_read_only()
        store.outputs.register_directory("search", target.directory)
        embed_missing_vectors(store, embedder)
        for review in store.reviews.list_all():
            key = first_keys[store] + review.track_id
            if review.person in gallery.names and (nameable_keys is None or key in nameable_keys):
                reviews.setdefault(key, []).append(review)
    writer = RunWriter(target, embedder, gallery, false_match_rate, nameable_keys, reviews)
    recordings = _list_distinct_recordings(first_keys, target)
    recordings += _drop_unreviewed_sources(writer, recordings)
    if len(stores) > 1:
        assign_cameras([recording.source for recording in recordings])
    writer.write_recordings(recordings)
    if writer.has_deleted_tracks:
        target.purge_deleted()


def _get_content_key(store: Store, source: Source) -> str:
    """A live camera has no content, and is identified by its run and its name."""
    content = source.content
    return content.sha256 or content.digest or compute_fingerprint((store.directory.resolve(), source.name), None, None)


def _list_reviewed_videos(store: Store) -> set[str]:
    track_ids = (review.track_id for review in store.reviews.list_all())
    return {sighting.video for sighting in store.sightings.get_by_ids(track_ids).values()}


def _list_distinct_recordings(first_keys: dict[Store, int], target: Store) -> list[Recording]:
    """Each recording once. A name that several runs use is prefixed with its run's directory.

    A copy's `naming_fingerprint` identifies the recording that it was made from.
    """
    selected: dict[tuple[str, int], tuple[Store, Source]] = {}
    for store in first_keys:
        copy_counts, reviewed_videos = Counter[str](), _list_reviewed_videos(store)
        for source in store.sources.get_all().values():
            copy_counts[content_key := _get_content_key(store, source)] += 1
            key = content_key, copy_counts[content_key]
            is_preferred = source.keep_unknown and source.name in reviewed_videos
            if key not in selected or is_preferred or not selected[key][1].keep_unknown:
                selected[key] = store, source
    name_counts = Counter(source.name for _, source in selected.values())
    previous_ids = {source.naming_fingerprint: source.id for source in target.sources.list_all()}
    recordings = []
    for key, (store, source) in selected.items():
        copy = replace(source, keep_unknown=False, keep_boxes=False, annotated_name="")
        copy.naming_fingerprint = compute_fingerprint(key)
        copy.id = previous_ids.get(copy.naming_fingerprint, 0)
        if name_counts[source.name] > 1:
            copy.name = f"{format_path(store.directory)}: {source.name}"
        recordings.append(Recording(copy, StoredTracks(store, source), first_keys[store]))
    return recordings


def _drop_unreviewed_sources(writer: RunWriter, recordings: list[Recording]) -> list[Recording]:
    """Delete what an earlier search found outside `recordings`. Returns the sources that stay for their reviews."""
    target, reviewed_recordings = writer.store, []
    current_ids = {recording.source.id for recording in recordings}
    current_names = {recording.source.name for recording in recordings}
    with target.transaction():
        reviewed_videos = _list_reviewed_videos(target)
        for source in (source for source in target.sources.list_all() if source.id not in current_ids):
            if source.name in reviewed_videos:
                reviewed_recordings.append(recording := Recording.from_store(target, source))
                recording.source.name += f" ({source.id})" * (source.name in current_names)
            else:
                target.sources.drop(source)
                writer.has_deleted_tracks = True
    return reviewed_recordings
