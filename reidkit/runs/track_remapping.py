"""Mapping a recording's old tracks to those of a new extraction, which take over their ids and decisions."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reidkit.runs.recordings import embed_stored_crops
from reidkit.runtime.calibration import interpolate_crop_cosine
from reidkit.runtime.runner import Runner
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.track import Track, interpolate_boxes

MIN_IOU = 0.4
MIN_SIMILARITY = 0.8
"""For tracks without boxes: 0 is the cosine of two people's crops, and 1 that of one person's."""
TIME_TOLERANCE_S = 0.2


class TrackRemapping(NamedTuple):
    """Both fields are keyed by the id of a new track."""

    reused_ids: dict[int, int]
    """The old id that it takes over."""
    predecessor_ids: dict[int, list[int]]
    """Every old track that overlaps it for at least half of the shorter one."""


def prepare_tracks(tracks: Iterable[tuple[int, Track]], embedder: Runner) -> dict[int, Track]:
    """By id, without crops. A track that has neither boxes nor a vector is embedded."""
    prepared = {}
    for track_id, track in tracks:
        needs_vector = track.crops and not (len(track.path) or len(track.vector))
        vector = embed_stored_crops(embedder, [track.crops])[0] if needs_vector else track.vector
        prepared[track_id] = replace(track, vector=vector, crops=())
    return prepared


def remap_tracks(
    old_tracks: Mapping[int, Track], new_tracks: Mapping[int, Track], calibration: Mapping[str, float]
) -> TrackRemapping:
    new_ids = list(new_tracks)
    new_starts = np.array([track.start for track in new_tracks.values()]) - TIME_TOLERANCE_S
    new_ends = np.array([track.end for track in new_tracks.values()]) + TIME_TOLERANCE_S
    min_cosine, scored_pairs = interpolate_crop_cosine(calibration, MIN_SIMILARITY), []
    for old_id, old_track in old_tracks.items():
        start, end = old_track.start - TIME_TOLERANCE_S, old_track.end + TIME_TOLERANCE_S
        overlap_s = np.minimum(new_ends, end) - np.maximum(new_starts, start)
        for row in np.flatnonzero(overlap_s >= np.minimum(new_ends - new_starts, end - start) / 2).tolist():
            if (margin := _score_pair(old_track, new_tracks[new_ids[row]], min_cosine)) > 0:
                scored_pairs.append((overlap_s[row] * margin, old_id, new_ids[row]))
    remapping, used_ids = TrackRemapping({}, {}), set()
    for _, old_id, new_id in sorted(scored_pairs, reverse=True):
        remapping.predecessor_ids.setdefault(new_id, []).append(old_id)
        if old_id not in used_ids and new_id not in remapping.reused_ids:
            remapping.reused_ids[new_id] = old_id
            used_ids.add(old_id)
    return remapping


def compute_mean_iou(path: np.ndarray, other_path: np.ndarray, start_s: float, end_s: float) -> float:
    times = np.linspace(start_s, end_s, 7)
    return float(np.diag(compute_iou(interpolate_boxes(path, times), interpolate_boxes(other_path, times))).mean())


def _score_pair(old_track: Track, new_track: Track, min_cosine: float) -> float:
    """Positive if two tracks that overlap in time show one person."""
    if len(old_track.path) and len(new_track.path):
        start_s, end_s = max(old_track.start, new_track.start), min(old_track.end, new_track.end)
        return compute_mean_iou(old_track.path, new_track.path, start_s, end_s) - MIN_IOU
    if len(old_track.vector) and len(new_track.vector):
        return float(old_track.vector @ new_track.vector) - min_cosine
    return 0
