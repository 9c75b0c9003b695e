"""Reading the tracks of recordings as the tables that matching and linking take."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from reidkit.matching import parameters
from reidkit.matching.chains import find_continuations
from reidkit.matching.table import TrackTable
from reidkit.media.photo import from_jpeg
from reidkit.progress import Progress
from reidkit.runs import static_objects
from reidkit.runtime.runner import Runner
from reidkit.store.rows import Source
from reidkit.store.store import Store
from reidkit.tracking.embedding import embed_crops
from reidkit.tracking.parameters import STATIC_RADIUS
from reidkit.tracking.track import Crop, Track
from reidkit.vectors import l2_normalize

log = logging.getLogger(__name__)

EMBEDDING_BATCH_TRACKS = 64
KEY_STRIDE = 1 << 40
"""Track ids are below this, so a multiple of it as `Recording.first_key` keeps keys distinct."""
RECORDING_GAP_S = 0.01
IdFilter = Callable[[int], bool] | None


class TrackReader(Protocol):
    """The tracks of one recording, in a store or newly extracted."""

    def iterate_tracks(
        self, model_fingerprint: str, id_filter: IdFilter = None, with_crops: bool = True
    ) -> Iterator[tuple[int, Track]]:
        """Ids and tracks, ordered by track number. A track with neither boxes nor a vector always has its crops."""

    def read_table(self, model_fingerprint: str) -> TrackTable | None:
        """The tracks that have a vector from this embedder, keyed by id."""

    def read_paths(self, track_ids: Collection[int]) -> dict[int, np.ndarray]: ...

    def read_view_indices(self) -> dict[int, int]:
        """By id, each `Track.view_index` that is not 0."""


@dataclass(frozen=True)
class StoredTracks:
    store: Store
    source: Source

    def iterate_tracks(
        self, model_fingerprint: str, id_filter: IdFilter = None, with_crops: bool = True
    ) -> Iterator[tuple[int, Track]]:
        tracks = self.store.tracks
        with self.store.transaction(write=False):
            for track_id in tracks.list_ids(self.source):
                if id_filter is None or id_filter(track_id):
                    track = tracks.get(track_id, model_fingerprint, with_crops)
                    has_features = len(track.path) or len(track.vector)
                    yield track_id, track if has_features else tracks.get(track_id, model_fingerprint)

    def read_table(self, model_fingerprint: str) -> TrackTable | None:
        with self.store.transaction(write=False):
            columns = self.store.tracks.read_columns(self.source)
            vector_ids, vectors = self.store.vectors.get_by_ids(model_fingerprint, columns[:, 0].astype(int).tolist())
        if not len(vector_ids):
            return None
        ids, starts, ends, weights, visible, is_gray, displacements = columns[np.isin(columns[:, 0], vector_ids)].T
        keys, vectors, clocks = ids.astype(int), vectors[vector_ids.searchsorted(ids)], np.full(len(ids), np.nan)
        return TrackTable(keys, starts, ends, vectors, weights, visible, is_gray > 0, keys, clocks, displacements)

    def read_paths(self, track_ids: Collection[int]) -> dict[int, np.ndarray]:
        return {track_id: self.store.tracks.get_path(track_id) for track_id in track_ids}

    def read_view_indices(self) -> dict[int, int]:
        return self.store.tracks.read_view_indices(self.source)


@dataclass(eq=False)
class Recording:
    source: Source
    """As the run that is being written will store it. Its id is that of the row which it replaces there, or 0."""
    tracks: TrackReader
    first_key: int = 0
    """A track's key is its id plus this. It is 0 if and only if the tracks are in the run that is being written."""
    has_final_names: bool = False
    """Whether its names must not be recomputed, since the strangers that they were compared with were not kept."""
    static_boxes: list[list[float]] = field(default_factory=list)

    @classmethod
    def from_store(cls, store: Store, source: Source) -> "Recording":
        return cls(replace(source), StoredTracks(store, source), has_final_names=not source.keep_unknown)


def group_by_camera(recordings: Iterable[Recording]) -> dict[str, list[Recording]]:
    """Each camera's recordings, sorted by clock time if all have one, and otherwise by name."""
    cameras = defaultdict(list)
    for recording in sorted(recordings, key=lambda recording: recording.source.name):
        cameras[recording.source.camera].append(recording)
    for camera_recordings in cameras.values():
        if all(recording.source.start for recording in camera_recordings):
            camera_recordings.sort(key=lambda recording: _get_start_epoch(recording.source))
    return dict(sorted(cameras.items()))


def read_view_tables(
    recordings: Sequence[Recording], model_fingerprint: str, calibration: Mapping[str, float]
) -> list[TrackTable]:
    """For each view of one camera's recordings, the people's tracks that have a vector from this embedder.

    This adds the static objects that it leaves out to each recording's `static_boxes`.
    """
    tables_by_view = [_read_tables_by_view(recording, model_fingerprint) for recording in recordings]
    view_tables = []
    for view_index in sorted({view_index for by_view in tables_by_view for view_index in by_view}):
        tables = [by_view.get(view_index) for by_view in tables_by_view]
        table = _concatenate_in_time(recordings, tables, calibration)
        recording_indices = np.repeat(np.arange(len(tables)), [len(part or ()) for part in tables])
        static_keys = _find_static_keys(recordings, table, recording_indices)
        if table := table.take(~np.isin(table.keys, static_keys)) if static_keys else table:
            view_tables.append(table)
    return view_tables


def _find_static_keys(recordings: Sequence[Recording], table: TrackTable, recording_indices: np.ndarray) -> list[int]:
    """Somebody who was seen to arrive is a person, however long they then stay still."""
    has_arrived = np.isin(table.chain_ids, table.keys[table.displacements > STATIC_RADIUS])
    is_candidate = (table.displacements <= static_objects.MAX_DISPLACEMENT) & ~has_arrived
    known_boxes = [box for recording in recordings for box in recording.source.read_options.get("static_boxes", ())]
    indices = np.unique(recording_indices[is_candidate]).tolist()
    if len(indices) < static_objects.MIN_RECORDING_COUNT and not known_boxes:
        return []
    candidates = []
    for index in indices:
        recording = recordings[index]
        track_ids = set((table.keys[is_candidate & (recording_indices == index)] - recording.first_key).tolist())
        candidates += [
            static_objects.StationaryTrack.from_track(recording.first_key + track_id, index, track)
            for track_id, track in recording.tracks.iterate_tracks("", track_ids.__contains__)
            if track.crops
        ]
    durations_s = [recording.source.duration for recording in recordings]
    static_tracks = static_objects.select_static_tracks(candidates, durations_s, np.reshape(known_boxes, (-1, 4)))
    for static_track in static_tracks:
        recordings[static_track.recording_index].static_boxes.append(static_track.box.round().tolist())
    return [static_track.key for static_track in static_tracks]


def _concatenate_in_time(
    recordings: Sequence[Recording], tables: Sequence[TrackTable | None], calibration: Mapping[str, float]
) -> TrackTable:
    for (previous, previous_table), (current, table) in pairwise(zip(recordings, tables, strict=True)):
        if previous_table and table and _may_be_consecutive(previous.source, current.source):
            _extend_chains(previous, previous_table, current, table, calibration)
    shifted_tables, offset_s = [], 0.0
    for recording, table in zip(recordings, tables, strict=True):
        if table:
            shifted_tables.append(replace(table, starts=table.starts + offset_s, ends=table.ends + offset_s))
        offset_s += max(recording.source.duration, table.ends.max() if table else 0) + RECORDING_GAP_S
    return TrackTable.concatenate(shifted_tables)


def _read_tables_by_view(recording: Recording, model_fingerprint: str) -> dict[int, TrackTable]:
    if not (table := recording.tracks.read_table(model_fingerprint)):
        return {}
    track_ids, view_indices = table.keys, recording.tracks.read_view_indices()
    keys, clocks = table.keys + recording.first_key, table.starts + _get_start_epoch(recording.source)
    table = replace(table, keys=keys, chain_ids=keys.copy(), vectors=l2_normalize(table.vectors), clocks=clocks)
    if not view_indices:
        return {0: table}
    views = np.array([view_indices.get(track_id, 0) for track_id in track_ids.tolist()])
    return {view_index: table.take(views == view_index) for view_index in set(views.tolist())}


def _get_start_epoch(source: Source) -> float:
    return source.start.timestamp() if source.start else np.nan


def _may_be_consecutive(previous: Source, current: Source) -> bool:
    """Equal start times come from one literal --start-time, and say nothing about the order."""
    if not (previous.start and current.start) or previous.start == current.start:
        return True
    return (
        abs(current.start.timestamp() - previous.start.timestamp() - previous.duration)
        <= parameters.MAX_RECORDING_GAP_S
    )


def _extend_chains(
    previous: Recording,
    previous_table: TrackTable,
    current: Recording,
    table: TrackTable,
    calibration: Mapping[str, float],
) -> None:
    boundary_s = previous.source.duration
    ending = _read_boundary_tracks(
        previous, previous_table, previous_table.ends >= boundary_s - parameters.BOUNDARY_TOLERANCE_S
    )
    starting = _read_boundary_tracks(current, table, table.starts <= parameters.BOUNDARY_TOLERANCE_S) if ending else {}
    ending_rows, starting_rows = list(ending), list(starting)
    for ending_index, index in find_continuations([*ending.values()], [*starting.values()], boundary_s, calibration):
        table.chain_ids[starting_rows[index]] = previous_table.chain_ids[ending_rows[ending_index]]


def _read_boundary_tracks(recording: Recording, table: TrackTable, mask: np.ndarray) -> dict[int, Track]:
    """By row of `table`, the tracks in `mask` that have boxes."""
    rows = {int(table.keys[row]) - recording.first_key: row for row in np.flatnonzero(mask).tolist()}
    paths = {rows[track_id]: path for track_id, path in recording.tracks.read_paths(rows).items()} if rows else {}
    return {
        row: Track(0, table.starts[row], table.ends[row], table.vectors[row], table.weights[row], (), path)
        for row, path in paths.items()
        if len(path)
    }


def embed_stored_crops(embedder: Runner, crops_by_track: Sequence[Sequence[Crop]]) -> np.ndarray:
    """One vector for each track. Every track must have a crop."""
    crops = [crop for track_crops in crops_by_track for crop in track_crops]
    vectors = embed_crops(embedder, [from_jpeg(crop.jpeg) for crop in crops]) * [[crop.quality] for crop in crops]
    totals = np.add.reduceat(vectors, np.cumsum([0, *map(len, crops_by_track[:-1])]))
    return l2_normalize(totals).astype(np.float32)


def embed_missing_vectors(
    store: Store, embedder: Runner, excluded_ids: Iterable[int] = (), should_stop: Callable[[], bool] = lambda: False
) -> None:
    """Store a vector from `embedder` for each track with crops that lacks one. Other embedders' vectors are kept."""
    missing_ids = sorted(set(store.vectors.list_missing(embedder.fingerprint)).difference(excluded_ids))
    if not missing_ids:
        return
    log.info("Embedding the crops of %d track(s) in %s with %s", len(missing_ids), store.directory, embedder.card.name)
    store.copy_if_read_only()
    with Progress("embedding", len(missing_ids), "tracks") as progress:
        for offset in range(0, len(missing_ids), EMBEDDING_BATCH_TRACKS):
            if should_stop():
                break
            batch_ids = missing_ids[offset : offset + EMBEDDING_BATCH_TRACKS]
            crops_by_id = {track_id: crops for track_id in batch_ids if (crops := store.tracks.get_crops(track_id))}
            vectors = embed_stored_crops(embedder, list(crops_by_id.values())) if crops_by_id else ()
            with store.transaction():
                for track_id, vector in zip(crops_by_id, vectors, strict=True):
                    store.vectors.put(track_id, embedder.fingerprint, vector)
            progress.advance(len(batch_ids))
