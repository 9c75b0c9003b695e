"""Posters and mannequins that appear in many short recordings of one camera.

One short file cannot tell such an object from a person who stands still. Its unchanged pixels across files can.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from reidkit.media.photo import from_jpeg
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.parameters import STATIC_MIN_DURATION_S
from reidkit.tracking.track import Track

MAX_DISPLACEMENT = 0.1
"""In box heights. It allows for the detector's jitter only."""
MIN_IOU, MIN_CORRELATION = 0.7, 0.9
MIN_RECORDING_COUNT, MIN_DURATION_S = 3, 20.0
MIN_COVERAGE = 0.8
"""An object that is visible for less than STATIC_MIN_DURATION_S must cover this fraction of the camera's footage."""
JITTER_MARGIN = 3


class StationaryTrack(NamedTuple):
    key: int
    recording_index: int
    duration_s: float
    box: np.ndarray
    thumbnails: list[np.ndarray]

    @classmethod
    def from_track(cls, key: int, recording_index: int, track: Track) -> "StationaryTrack":
        images = [cv2.resize(from_jpeg(crop.jpeg), (32, 64), interpolation=cv2.INTER_AREA) for crop in track.crops]
        return cls(key, recording_index, track.end - track.start, np.median(track.path[:, 2:], axis=0), images)


@dataclass
class _Cluster:
    latest: StationaryTrack
    """Each track is compared with the one before it, which follows slow changes of the light."""
    members: list[StationaryTrack]


def select_static_tracks(
    tracks: Sequence[StationaryTrack], durations_s: Sequence[float], known_boxes: np.ndarray
) -> list[StationaryTrack]:
    """`durations_s` is that of each of the camera's recordings, and `known_boxes` (N, 4) are its known objects."""
    clusters: list[_Cluster] = []
    for track in tracks:
        boxes = np.array([cluster.latest.box for cluster in clusters]).reshape(-1, 4)
        overlapping = (clusters[index] for index in np.flatnonzero(compute_iou(track.box[None], boxes)[0] >= MIN_IOU))
        if cluster := next((cluster for cluster in overlapping if _is_unchanged(cluster.latest, track)), None):
            cluster.latest = track
            cluster.members.append(track)
        elif _is_unchanged(track, track):
            clusters.append(_Cluster(track, [track]))
    min_duration_s = np.clip(MIN_COVERAGE * sum(durations_s), MIN_DURATION_S, STATIC_MIN_DURATION_S)
    static_tracks = []
    for cluster in clusters:
        duration_s = sum(track.duration_s for track in cluster.members)
        indices = {track.recording_index for track in cluster.members}
        is_known = compute_iou(cluster.latest.box[None], known_boxes).max(initial=0) >= MIN_IOU
        is_permanent = duration_s >= MIN_COVERAGE * sum(durations_s[index] for index in indices)
        if is_permanent and (is_known or (len(indices) >= MIN_RECORDING_COUNT and duration_s >= min_duration_s)):
            static_tracks += cluster.members
    return static_tracks


def _is_unchanged(reference: StationaryTrack, track: StationaryTrack) -> bool:
    """Whether most crops of `track` equal the best crop of `reference`. A passer-by may occlude the others."""
    template = reference.thumbnails[0][JITTER_MARGIN:-JITTER_MARGIN, JITTER_MARGIN:-JITTER_MARGIN]
    images = track.thumbnails[1:] if track is reference else track.thumbnails
    correlations = [cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED).max() for image in images]
    return bool(correlations) and bool(np.median(correlations) >= MIN_CORRELATION)
