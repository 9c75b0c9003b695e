"""One camera whose frames a program supplies: its timeline, its tracks and their names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

import numpy as np

from reidkit.errors import UsageError
from reidkit.live.gallery import LiveGallery
from reidkit.matching.quality_warnings import count_quality_warnings
from reidkit.matching.sightings import Seen, SightingTracker, TrackEvent
from reidkit.media.frame import Frame
from reidkit.runtime.caller_models import CallerModels
from reidkit.store.rows import Source
from reidkit.tracking.caller_trackers import UNTRACKED, BoxTracker, CallerTracker, FrameTracker, IdTracker, TrackId
from reidkit.tracking.observations import observe_boxes
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.track import Box, Track

MIN_UNIX_TIME, MAX_UNIX_TIME = 1e9, 1e10
"""A first frame whose time is in this range, from 2001 on, has a clock time."""
RESTART_GAP_S = 0.01

InputKind = Literal["only frames", "boxes without track_ids", "boxes and track_ids"]


@dataclass(frozen=True)
class SiteSeen(Seen):
    """A person in view of one of a site's cameras."""

    track: TrackId  # type: ignore[assignment]
    """The caller's id if one was given, else reidkit's track number, or -1 for a box that is not tracked."""
    identity: int | None = None
    """Shared by one person's tracks on all cameras. Provisional, and None until the track is first linked."""
    vector: np.ndarray | None = field(default=None, compare=False, repr=False)
    """The track's mean appearance so far: float32, of unit length. None if it has had no usable box."""


class CallerCamera:
    """It is not thread-safe."""

    def __init__(
        self,
        source: Source,
        models: CallerModels,
        options: TrackingOptions,
        track_timeout_s: float,
        gallery: LiveGallery | None,
        false_match_rate: float,
    ) -> None:
        self.source = source
        self._names: dict[int, str] = {}
        """By track number, for open and closed tracks."""
        self._models, self._options, self._track_timeout_s, self._gallery = models, options, track_timeout_s, gallery
        self._sightings = SightingTracker(gallery.gallery if gallery else None, false_match_rate)
        if gallery:
            self._sightings.is_enrolled = gallery.__contains__
        self._tracker: CallerTracker | None = None
        self._input_kind: InputKind | None = None
        self._origin_s = self._latest_s = 0.0
        """On the caller's clock: second 0 of this camera's timeline, and the latest frame."""
        self._visible: list[tuple[int, Box]] = []
        self._vectors: dict[int, np.ndarray] = {}
        """Of the open tracks."""
        self._initial_vectors: dict[int, np.ndarray] = {}
        """Of the visible tracks that are too young to be emitted."""

    def get_source(self) -> Source:
        """A copy, which another camera's thread may store."""
        return replace(self.source, quality_counts=dict(self.source.quality_counts))

    def get_track_id(self, number: int) -> TrackId:
        return self._tracker.ids_by_number.get(number, number) if isinstance(self._tracker, IdTracker) else number

    def get_names(self) -> dict[TrackId, str]:
        """For an id that has been reused, the name of its latest track, if that has one."""
        numbers = self._tracker.ids_by_number if isinstance(self._tracker, IdTracker) else self._names
        latest_numbers = {self.get_track_id(number): number for number in numbers}
        return {track_id: self._names[number] for track_id, number in latest_numbers.items() if number in self._names}

    def update(
        self, frame: Frame, boxes: Sequence[Box] | None, track_ids: Sequence[TrackId] | None
    ) -> tuple[list[Track], list[TrackEvent]]:
        """`frame.time` is on the caller's clock. Return the tracks that have changed, and their events."""
        self._select_tracker(boxes, track_ids)
        tracks = self._advance_timeline(frame)
        if self._tracker:
            new_tracks, self._visible = self._tracker.update(frame, boxes or (), track_ids or ())
            tracks += new_tracks
        events = self._name_tracks(tracks)
        if not isinstance(self._tracker, IdTracker):
            self._embed_young_tracks(frame)
        frame.release_pixels()  # The detecting tracker keeps its latest frame.
        return tracks, events

    def close(self) -> tuple[list[Track], list[TrackEvent]]:
        tracks = self._tracker.close() if self._tracker else []
        self._initial_vectors = {}
        return tracks, self._name_tracks(tracks)

    def get_visible_people(self, identities: dict[tuple[str, int], int]) -> list[SiteSeen]:
        people = []
        for number, box in self._visible:
            if number in self._sightings.static_tracks and isinstance(self._tracker, FrameTracker):
                continue
            event, vector = self._sightings.opened.get(number), self._vectors.get(number)
            person, score = (event.match.person, event.match.score) if event else (None, None)
            vector = self._initial_vectors.get(number) if vector is None else vector
            identity = identities.get((self.source.camera, number))
            people.append(
                SiteSeen(
                    self.get_track_id(number), box, person, score, identity, None if vector is None else vector.copy()
                )
            )
        return people

    def _select_tracker(self, boxes: Sequence[Box] | None, track_ids: Sequence[TrackId] | None) -> None:
        """No boxes fit both kinds of input with boxes, since trackers often give None for the ids of an empty frame."""
        kind: InputKind = "boxes without track_ids" if track_ids is None else "boxes and track_ids"
        if boxes is None:
            kind = "only frames"
        elif not boxes and self._input_kind != "only frames":
            return
        if self._input_kind and kind != self._input_kind:
            raise UsageError(
                f"camera {self.source.camera!r} has had {self._input_kind}, and now gets {kind}; "
                "use one kind of input for each camera, and boxes=[] for a frame without people"
            )
        if self._tracker:
            return
        if kind == "only frames":
            self._tracker = FrameTracker(self._models.get_detector(), self._models.embedder, self._options)
        elif kind == "boxes without track_ids":
            self._tracker = BoxTracker(self._models.embedder, self._options)
        else:
            self._tracker = IdTracker(self._models.embedder, self._options, self._track_timeout_s)
        self._input_kind = kind

    def _advance_timeline(self, frame: Frame) -> list[Track]:
        """Move `frame` to this camera's timeline, which never goes back. Return the tracks that this ends."""
        source, seconds, tracks = self.source, frame.time, []
        if not source.frame_count:
            self._origin_s = 0.0 if 0 <= seconds < MIN_UNIX_TIME else seconds
            if MIN_UNIX_TIME <= seconds < MAX_UNIX_TIME:
                source.start = datetime.fromtimestamp(seconds).astimezone()
        elif seconds < self._latest_s or (frame.width, frame.height) != (source.width, source.height):
            tracks = self._tracker.close() if self._tracker else []
            self._origin_s = min(self._origin_s, seconds - source.duration - RESTART_GAP_S)
        self._latest_s, frame.index, frame.time = seconds, source.frame_count, seconds - self._origin_s
        source.duration, source.width, source.height = frame.time, frame.width, frame.height
        source.frame_count += 1
        return tracks

    def _name_tracks(self, tracks: list[Track]) -> list[TrackEvent]:
        for track in tracks:
            self._vectors[track.number] = track.vector
            if track.closed:
                del self._vectors[track.number]
                self.source.track_count += 1
                count_quality_warnings(self.source.quality_counts, track)
        if self._gallery:
            self._sightings.gallery = self._gallery.gallery
        events = self._sightings.update(tracks)
        for event in events:
            if event.kind == "retracted":
                self._names.pop(event.track.number, None)
            elif event.kind != "ended" and event.match.person:
                self._names[event.track.number] = event.match.person
        return events

    def _embed_young_tracks(self, frame: Frame) -> None:
        boxes = {number: box for number, box in self._visible if number != UNTRACKED and number not in self._vectors}
        vectors = {number: vector for number, vector in self._initial_vectors.items() if number in boxes}
        numbers = [number for number in boxes if number not in vectors]
        observations = observe_boxes(self._models.embedder, frame, [boxes[n] for n in numbers], [1.0] * len(numbers))
        self._initial_vectors = vectors | {n: item.vector for n, item in zip(numbers, observations, strict=True)}
