"""Tracks from another tracker's boxes and ids. Only their appearance is computed here."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from reidkit.media.frame import Frame
from reidkit.runtime.runner import Runner
from reidkit.tracking import parameters as p
from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.background import BackgroundModel
from reidkit.tracking.observations import observe_boxes
from reidkit.tracking.occlusion import FrameLayout
from reidkit.tracking.target import Point, Target
from reidkit.tracking.track import Box, Track
from reidkit.tracking.tracker import is_observation_due
from reidkit.tracking.zones import Zone, is_in_zone

MIN_BOX_SIDE = 2
"""In pixels, inside the frame."""


class ExternalTracker:
    """No track is joined, split or discarded, and its number is the caller's id."""

    def __init__(
        self, embedder: Runner, crop_count: int, min_height: int | None = None, zones: tuple[Zone, ...] = ()
    ) -> None:
        """Boxes below `min_height`, or with their feet in one of `zones`, are skipped."""
        self.scene = BackgroundModel()
        self._embedder, self._scale, self._crop_count = embedder, AppearanceScale(embedder.card), crop_count
        self._min_height, self._zones = min_height, zones
        self._targets: dict[int, Target] = {}
        self._paths: dict[int, array[float]] = defaultdict(lambda: array("d"))
        self._sample_time = -math.inf

    def update(self, frame: Frame, boxes_by_id: Mapping[int, Box]) -> list[int]:
        """Return the ids whose appearance has been updated."""
        boxes = {
            track_id: box
            for track_id, box in boxes_by_id.items()
            if is_usable_box(box, frame, self._min_height, self._zones)
        }
        for track_id, box in boxes.items():
            self._paths[track_id].extend((frame.index, frame.time, *box))
        if frame.time - self._sample_time >= p.STEP_S or boxes.keys() - self._targets.keys():
            self._sample_time = frame.time
            self.scene.add_frame(frame, list(boxes_by_id.values()))
            return self._observe_targets(frame, list(boxes), [clip_box(box, frame) for box in boxes.values()])
        return []

    def get_track(self, track_id: int, closed: bool = False) -> Track:
        path, track = (
            np.array(self._paths[track_id]).reshape(-1, 6),
            self._targets[track_id].to_track(closed, self._scale),
        )
        return replace(track, number=track_id, end=float(path[-1, 1]), path=path)

    def compress_track(self, track_id: int, max_rows: int) -> None:
        """Bound a track's memory: keep its crops as JPEG, and subsample its path, except for the ends."""
        self._targets[track_id].compress_images()
        if len(self._paths[track_id]) > 6 * max_rows:
            path = np.array(self._paths[track_id]).reshape(-1, 6)
            rows = np.unique(path[:, 0].searchsorted(np.linspace(path[0, 0], path[-1, 0], max_rows // 2)))
            self._paths[track_id] = array("d", path[rows].ravel())

    def close_tracks(self, track_ids: Iterable[int] | None = None) -> list[Track]:
        """End the tracks `track_ids`, or all. An id that has had no usable box gives no track."""
        tracks = []
        for track_id in list(self._targets) if track_ids is None else track_ids:
            if track_id in self._targets:
                tracks.append(self.get_track(track_id, closed=True))
                del self._targets[track_id], self._paths[track_id]
        return tracks

    def _observe_targets(self, frame: Frame, track_ids: list[int], boxes: list[Box]) -> list[int]:
        layout = FrameLayout(boxes, [1.0] * len(boxes), frame.width, frame.height)
        due_indices = [
            index
            for index, track_id in enumerate(track_ids)
            if track_id not in self._targets
            or is_observation_due(self._targets[track_id], frame.time, layout.qualities[index])
        ]
        qualities = [layout.qualities[index] for index in due_indices]
        observations = observe_boxes(self._embedder, frame, list(map(layout.trim_occluded, due_indices)), qualities)
        for index, observation in zip(due_indices, observations, strict=True):
            if target := self._targets.get(track_ids[index]):
                target.extend([], [observation])
            else:
                point = Point(frame.index, frame.time, boxes[index], 1.0, layout.is_at_edge[index], False)
                self._targets[track_ids[index]] = Target([point], [observation], self._crop_count)
        return [track_ids[index] for index in due_indices]


def is_usable_box(box: Box, frame: Frame, min_height: int | None, zones: tuple[Zone, ...]) -> bool:
    left, top, right, bottom = clip_box(box, frame)
    return (
        min(right - left, bottom - top) >= MIN_BOX_SIDE
        and box[3] - box[1] >= (min_height or 0)
        and not is_in_zone((left + right) / 2 / frame.width, bottom / frame.height, zones)
    )


def clip_box(box: Box, frame: Frame) -> Box:
    left, top, right, bottom = box
    return max(left, 0.0), max(top, 0.0), min(right, float(frame.width)), min(bottom, float(frame.height))
