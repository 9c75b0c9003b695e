"""Cutting a track in two and dropping a crop, in the store and in a new extraction of the recording.

An edited track has no vector until its crops are embedded again.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np

from reidkit.errors import ReidkitError
from reidkit.matching.matcher import UNKNOWN
from reidkit.matching.table import TrackTable, compute_displacement
from reidkit.media.excerpts import read_frame_at
from reidkit.media.overrides import VideoOverrides
from reidkit.media.photo import limit_height, to_jpeg
from reidkit.reports.footage import find_footage
from reidkit.runs.recordings import IdFilter, Recording, embed_stored_crops
from reidkit.runs.track_remapping import MIN_IOU, compute_mean_iou
from reidkit.runtime.runner import Runner
from reidkit.store.directory import get_tracks_path
from reidkit.store.rows import Source
from reidkit.store.store import Store
from reidkit.store.track_edits import TrackEdit, TrackPart
from reidkit.store.tracks import NO_VECTOR
from reidkit.tracking.boxes import crop_box
from reidkit.tracking.observations import MAX_CROP_HEIGHT
from reidkit.tracking.track import Crop, Track

MIN_PART_S = 0.5
"""A shorter part could not be told from its neighbour when tracks are remapped."""
CROP_TOLERANCE_S = 0.25
"""In a new extraction, a crop at most this far from a dropped crop's time is dropped in its place."""


def cut_in_two(track: Track, time_s: float, detached_part: TrackPart) -> tuple[Track, Track] | None:
    """Return the retained and the detached part, or None if either would be shorter than MIN_PART_S."""
    earlier_path, later_path = np.split(track.path, [track.path[:, 1].searchsorted(time_s)])
    if not (len(earlier_path) and len(later_path)):
        return None
    spans = (track.start, float(earlier_path[-1, 1])), (float(later_path[0, 1]), track.end)
    if min(end - start for start, end in spans) < MIN_PART_S:
        return None
    earlier, later = (
        replace(
            track,
            start=start,
            end=end,
            vector=NO_VECTOR,
            weight=track.weight * len(path) / len(track.path),
            crops=tuple(crop for crop in track.crops if (crop.time >= time_s) == (path is later_path)),
            path=path,
        )
        for (start, end), path in zip(spans, (earlier_path, later_path), strict=True)
    )
    return (earlier, later) if detached_part == "later" else (later, earlier)


def join_parts(retained: Track, detached: Track) -> Track:
    """The inverse of `cut_in_two`."""
    earlier, later = sorted((retained, detached), key=lambda track: track.start)
    return replace(
        replace_crops(retained, earlier.crops + later.crops),
        start=earlier.start,
        end=later.end,
        weight=earlier.weight + later.weight,
        path=np.concatenate([earlier.path, later.path]),
    )


def replace_crops(track: Track, crops: Iterable[Crop]) -> Track:
    return replace(track, vector=NO_VECTOR, crops=tuple(sorted(crops, key=lambda crop: -crop.quality)))


def ensure_crop(run_directory: Path, source: Source, part: Track, whole: Track) -> Track:
    """If `part` has none of the crops of `whole`, read one from the footage. Without footage, it stays as it is."""
    if not part.crops:
        with suppress(ReidkitError, av.FFmpegError):
            _, time_s, *box = part.path[len(part.path) // 2].tolist()
            file, file_start_s = find_footage(run_directory, source, [whole.number], time_s)
            frame = read_frame_at(file, VideoOverrides.from_mapping(source.read_options), time_s - file_start_s)
            jpeg = to_jpeg(limit_height(crop_box(frame.to_rgb(), box), MAX_CROP_HEIGHT))
            return replace(part, crops=(Crop(time_s, min((crop.quality for crop in whole.crops), default=1), jpeg),))
    return part


def put_edited_track(store: Store, source: Source, track: Track, track_id: int | None = None) -> int:
    """Replace the track `track_id`, which keeps its match, or else insert `track`. Return its id."""
    match = store.names.get_matches(source).get(track_id or 0, UNKNOWN)
    get_tracks_path(store.directory, source.name).unlink(missing_ok=True)
    stored_id = store.tracks.put(source, track, "", match, track_id, reviewed=True)
    assert stored_id
    return stored_id


@dataclass(frozen=True)
class _EditedTracks:
    """A `TrackReader` over tracks in memory, by id."""

    tracks: Mapping[int, Track]

    def iterate_tracks(
        self, model_fingerprint: str, id_filter: IdFilter = None, with_crops: bool = True
    ) -> Iterator[tuple[int, Track]]:
        return (item for item in self.tracks.items() if id_filter is None or id_filter(item[0]))

    def read_table(self, model_fingerprint: str) -> TrackTable | None:
        tracks = [replace(track, number=key) for key, track in self.tracks.items() if len(track.vector)]
        displacements = np.array([compute_displacement(track.path) for track in tracks])
        return replace(TrackTable.from_tracks(tracks), displacements=displacements) if tracks else None

    def read_paths(self, track_ids: Collection[int]) -> dict[int, np.ndarray]:
        return {track_id: self.tracks[track_id].path for track_id in track_ids}

    def read_view_indices(self) -> dict[int, int]:
        return {track_id: track.view_index for track_id, track in self.tracks.items() if track.view_index}


def replay_edits(store: Store, recording: Recording, embedder: Runner) -> None:
    """Apply the recording's stored edits to its new tracks. An edit that fits none of them is skipped."""
    source = recording.source
    if not (edits := store.track_edits.list_for_source(source)):
        return
    tracks = dict(recording.tracks.iterate_tracks(embedder.fingerprint))
    for edit in edits:
        if (track_id := _find_edited_track(tracks, edit)) is None:
            continue
        track = tracks[track_id]
        if not edit.detached_part:
            tracks[track_id] = _drop_nearest_crop(track, edit.time_s)
        elif parts := cut_in_two(track, edit.time_s, edit.detached_part):
            tracks[track_id], detached = (ensure_crop(store.directory, source, part, track) for part in parts)
            number = max(source.track_count, *(other.number for other in tracks.values())) + 1
            tracks[max(tracks) + 1] = replace(detached, number=number)
    for track_id, track in tracks.items():
        if track.crops and not len(track.vector):
            tracks[track_id] = replace(track, vector=embed_stored_crops(embedder, [track.crops])[0])
    recording.tracks = _EditedTracks(tracks)


def _find_edited_track(tracks: Mapping[int, Track], edit: TrackEdit) -> int | None:
    """A cut needs the same boxes on both of its sides, since a track that follows one person must stay whole."""
    if not len(edit.path):
        return None
    ious = {}
    for track_id, track in tracks.items():
        if len(track.path) and track.start <= edit.time_s <= track.end:
            start_s, end_s = max(track.start, edit.path[0, 1]), min(track.end, edit.path[-1, 1])
            spans: Sequence[tuple[float, float]] = [(edit.time_s, edit.time_s)]
            if edit.detached_part:
                spans = [(start_s, edit.time_s), (edit.time_s, end_s)]
            ious[track_id] = min(compute_mean_iou(track.path, edit.path, *span) for span in spans)
    return max((key for key, iou in ious.items() if iou > MIN_IOU), key=ious.__getitem__, default=None)


def _drop_nearest_crop(track: Track, time_s: float) -> Track:
    crops = sorted(track.crops, key=lambda crop: abs(crop.time - time_s))
    is_dropped = len(crops) > 1 and abs(crops[0].time - time_s) <= CROP_TOLERANCE_S
    return replace_crops(track, crops[1:]) if is_dropped else track
