"""Converts frames to visible people and track events. The lifecycle of a sighting is defined only here."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from reidkit.gallery.loading import Gallery
from reidkit.matching import parameters as p
from reidkit.matching.matcher import UNKNOWN, Match, Matcher
from reidkit.matching.table import TrackTable
from reidkit.media.frame import Frame
from reidkit.runtime.pipeline_models import Models
from reidkit.tracking.pipeline import TrackingOptions, TrackingPipeline
from reidkit.tracking.static_objects import is_static_object
from reidkit.tracking.track import Box, Track

RENEWAL_INTERVAL_S = 5.0
"""An open sighting is renewed this often, so that what a killed run has stored is nearly up to date."""


@dataclass(frozen=True)
class TrackEvent:
    """A state change of a track.

    A named track is `opened`, `renewed` any number of times, and then `closed` or `retracted`. A track that finishes
    without a name is `ended`.
    """

    kind: Literal["opened", "renewed", "closed", "retracted", "ended"]
    track: Track
    match: Match
    """For a retraction, the retracted match."""


@dataclass(frozen=True)
class Seen:
    """A person in view."""

    track: int
    """Constant while the person is tracked. In its first second, a track may be joined to an earlier one."""
    box: Box
    """Left, top, right, bottom, in pixels."""
    person: str | None = None
    """Their name in the gallery, or None until they are named."""
    score: float | None = None
    """The cosine similarity with that person's photos."""


class SightingTracker:
    """Turns one camera's tracks into events, as the tracks grow and end."""

    def __init__(self, gallery: Gallery | None, false_match_rate: float = 0.01) -> None:
        self.gallery = gallery
        """May be replaced at any time, by a gallery of the same embedder."""
        self.is_enrolled: Callable[[str], bool] = lambda person: True
        """Excludes a removed person immediately, before the gallery is reloaded."""
        self.opened: dict[int, TrackEvent] = {}
        self.static_tracks: set[int] = set()
        """The tracks of static objects. They are not matched unless they move or change."""
        self._false_match_rate, self._matched_gallery = false_match_rate, gallery
        self._matchers: dict[int, Matcher] = defaultdict(Matcher)
        """By view index: each view counts as a camera."""
        self._open_tracks: dict[int, Track] = {}

    def update(self, tracks: list[Track]) -> list[TrackEvent]:
        if not tracks and self.gallery is self._matched_gallery:
            return []
        self._open_tracks.update({track.number: track for track in tracks})
        self.static_tracks -= {track.number for track in tracks}
        self.static_tracks |= {track.number for track in tracks if is_static_object(track)}
        matches = self._match_tracks(
            [track for number, track in self._open_tracks.items() if number not in self.static_tracks]
        )
        events = [
            event
            for track in self._open_tracks.values()
            for event in self._emit_events(track, matches.get(track.number, UNKNOWN))
        ]
        self._open_tracks = {number: track for number, track in self._open_tracks.items() if not track.closed}
        self.static_tracks &= self._open_tracks.keys()
        # A name that moves to another track is retracted before it is opened again.
        return sorted(events, key=lambda event: event.kind != "retracted")

    def abandon(self) -> list[TrackEvent]:
        """Close the open sightings as they were last seen, without matching again."""
        open_sightings = [
            (replace(self._open_tracks[number], closed=True), event.match) for number, event in self.opened.items()
        ]
        self.opened, self._open_tracks, self._matchers = {}, {}, defaultdict(Matcher)
        return [TrackEvent("closed", track, match) for track, match in open_sightings]

    def _match_tracks(self, tracks: list[Track]) -> dict[int, Match]:
        self._matched_gallery = self.gallery
        if not (self.gallery and tracks):
            return {}
        is_closed = np.array([track.closed for track in tracks])
        is_unopened = ~is_closed & [track.number not in self.opened for track in tracks]
        rates = self._false_match_rate * np.where(is_unopened, p.OPENING_RATE_FACTOR, 1)
        table, view_indices = TrackTable.from_tracks(tracks), np.array([track.view_index for track in tracks])
        matches: dict[int, Match] = {}
        for view_index in set(view_indices.tolist()):
            rows = view_indices == view_index
            matches |= self._matchers[view_index](self.gallery, table.take(rows), rates[rows], is_closed[rows])
        return {
            number: match
            for number, match in matches.items()
            if all(self.is_enrolled(person) for person in (match.person, match.runner_up) if person)
        }

    def _emit_events(self, track: Track, match: Match) -> list[TrackEvent]:
        events, last_event = [], self.opened.pop(track.number, None)
        if last_event and (match.status, match.person) != ("named", last_event.match.person):
            events.append(TrackEvent("retracted", track, last_event.match))
            last_event = None
        if match.status != "named":
            return [*events, TrackEvent("ended", track, match)] if track.closed else events
        if not last_event or (track.end - last_event.track.end >= RENEWAL_INTERVAL_S and not track.closed):
            events.append(last_event := TrackEvent("renewed" if last_event else "opened", track, match))
        if track.closed:
            return [*events, TrackEvent("closed", track, match)]
        self.opened[track.number] = last_event
        return events


class FramePipeline:
    """Without a gallery, every track ends unnamed: that is how files are read, to be named from the store."""

    def __init__(
        self,
        models: Models,
        options: TrackingOptions,
        gallery: Gallery | None = None,
        false_match_rate: float = 0.01,
        numbered: int = 0,
    ) -> None:
        self.tracking = TrackingPipeline(models.detector, models.embedder, options, numbered)
        self.sightings = SightingTracker(gallery, false_match_rate)
        self._last_frame_time = -math.inf

    def update(self, frame: Frame) -> list[TrackEvent]:
        # After a backward clock step, the matcher's state would refer to future times.
        events = self.close() + self.sightings.abandon() if frame.time < self._last_frame_time else []
        self._last_frame_time = frame.time
        return events + self.sightings.update(self.tracking.update(frame))

    def get_visible_people(self) -> list[Seen]:
        names = {number: (event.match.person, event.match.score) for number, event in self.sightings.opened.items()}
        boxes, static_tracks = self.tracking.get_visible_boxes().items(), self.sightings.static_tracks
        return [Seen(number, box, *names.get(number, ())) for number, box in boxes if number not in static_tracks]

    def close(self) -> list[TrackEvent]:
        """End every track. More frames may follow, as after a camera's reconnection."""
        return self.sightings.update(self.tracking.close())
