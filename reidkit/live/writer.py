"""The only writer of a live run's tracks. It stores the cameras' events, and then announces them."""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

import av

from reidkit.files import write_atomically
from reidkit.live.camera import CameraEvent
from reidkit.matching.matcher import UNKNOWN, Match
from reidkit.matching.sightings import TrackEvent
from reidkit.store.database import StoreError
from reidkit.store.directory import get_evidence_path
from reidkit.store.events import KINDS, SightingEvent
from reidkit.store.rows import Source
from reidkit.store.store import Store
from reidkit.tracking.static_objects import is_static_object

log = logging.getLogger(__name__)

RETRY_INTERVAL_S = 2.0
SOURCE_UPDATE_INTERVAL_S = 60.0
MAX_HELD_TRACKS, MAX_HELD_EVENTS, MAX_HELD_EVIDENCE = 5000, 50_000, 8
"""Limits on what is buffered in memory while the store cannot be written. The oldest entries are dropped."""

TrackKey = tuple[str, int]
"""A camera's name and a track number."""


class HasSource(Protocol):
    def get_source(self) -> Source: ...


class NameResolver(Protocol):
    def get_current_name(self, name: str) -> str | None: ...


class EventWriter:
    """Cameras match against a gallery snapshot, so each name is resolved again before it is stored or announced."""

    def __init__(
        self,
        store: Store,
        cameras: Mapping[str, HasSource],
        gallery: NameResolver,
        announce: Callable[[SightingEvent], None],
    ) -> None:
        self.problem = ""
        self.event_counts: Counter[tuple[str, str]] = Counter()
        """By camera and kind of event."""
        self._store, self._cameras, self._gallery, self._announce = store, cameras, gallery, announce
        settings = store.get_settings()
        self._model_fingerprint, self._keep_unknown = settings.model_fingerprint, settings.keep_unknown
        self._open_track_ids: dict[TrackKey, int] = {}
        self._erased_keys: set[TrackKey] = set()
        self._announced_keys: set[TrackKey] = set()
        """The tracks whose last announced event is `opened`."""
        self._pending_tracks: dict[TrackKey, CameraEvent] = {}
        self._pending_events: deque[SightingEvent] = deque(maxlen=MAX_HELD_EVENTS)
        self._unannounced_events: deque[SightingEvent] = deque()
        self._last_write_time, self._source_states = -math.inf, list[object]()

    def close_stale_sightings(self) -> None:
        """Close the sightings that a killed run left open, at their last stored time."""
        with self._store.transaction():
            sources = self._store.sources.get_all()
            events = [
                SightingEvent.from_match(
                    "closed",
                    sources[sighting.video],
                    sighting.track,
                    (sighting.start_s, sighting.end_s),
                    (sighting.person, sighting.score, sighting.chance),
                )
                for sighting in self._store.sightings.list_named()
                if sighting.open
            ]
            self._store.tracks.close_all()
            self._store.outbox.add(events)
        for event in events:
            self._count_and_announce(event)

    def add_event(self, camera_event: CameraEvent) -> None:
        event, key = camera_event.event, (camera_event.camera, camera_event.event.track.number)
        if previous := self._pending_tracks.get(key):
            still, clip = camera_event.still or previous.still, camera_event.clip or previous.clip
            camera_event = replace(camera_event, still=still, clip=clip)
        is_kept_stranger = self._keep_unknown and not is_static_object(event.track)
        is_stored = previous is not None or key in self._open_track_ids
        if event.kind != "ended" or event.match != UNKNOWN or is_kept_stranger or is_stored:
            self._pending_tracks[key] = camera_event
        if event.kind in KINDS and self._should_announce(key, event):
            track, match = event.track, event.match
            sighting_event = SightingEvent.from_match(
                event.kind,
                self._cameras[camera_event.camera].get_source(),
                track.number,
                (track.start, track.end),
                (match.person, match.score, match.false_match_probability),
                None if event.kind == "retracted" else track.path[-1, 2:].round().astype(int).tolist(),
            )
            self._unannounced_events.append(sighting_event)
            self._pending_events.append(sighting_event)

    def flush(self, is_final: bool = False) -> None:
        """Store the added events, and announce them. A failed write is retried, and delays no announcement."""
        sources = {name: camera.get_source() for name, camera in self._cameras.items()}
        states: list[object] = [(source.status, not source.notes, source.width) for source in sources.values()]
        elapsed_s = time.monotonic() - self._last_write_time
        has_changes = self._pending_tracks or self._pending_events or states != self._source_states
        is_due = elapsed_s >= RETRY_INTERVAL_S if self.problem else has_changes or elapsed_s >= SOURCE_UPDATE_INTERVAL_S
        if is_final or is_due:
            self._last_write_time, self._source_states = time.monotonic(), states
            try:
                self._write(sources)
            except StoreError as error:
                if not self.problem:
                    log.warning("%s; sightings are buffered in memory until it can be written", error)
                self.problem = str(error)
        if self.problem:
            self._drop_oldest_tracks()
        while self._unannounced_events:
            event = self._unannounced_events.popleft()
            name = self._resolve_name(event.person)
            if name:
                event = replace(event, person=name)
            elif event.event == "closed":
                event = replace(event, event="retracted", box=None)
            self._count_and_announce(event)

    def _should_announce(self, key: TrackKey, event: TrackEvent) -> bool:
        """A sighting of somebody who has already been removed from the gallery is neither opened nor closed."""
        if event.kind == "opened" and self._resolve_name(event.match.person):
            self._announced_keys.add(key)
            return True
        was_announced = key in self._announced_keys
        self._announced_keys.discard(key)
        return was_announced

    def _count_and_announce(self, event: SightingEvent) -> None:
        self.event_counts[event.camera, event.event] += 1
        self._announce(event)

    def _resolve_name(self, name: str | None) -> str | None:
        return self._gallery.get_current_name(name) if name else None

    def _resolve_match(self, event: TrackEvent) -> Match:
        """A retraction caused by a rename keeps the match, since the track is reopened under the new name."""
        person, runner_up = self._resolve_name(event.match.person), self._resolve_name(event.match.runner_up)
        is_retracted = event.kind == "retracted" and person == event.match.person
        if is_retracted or not person or (event.match.runner_up and not runner_up):
            return UNKNOWN
        return event.match._replace(person=person, runner_up=runner_up)

    def _write(self, sources: dict[str, Source]) -> None:
        # A rename holds the write lock while it moves the directory, so names that are resolved here match the store.
        with self._store.transaction():
            for source in sources.values():
                self._store.sources.put(source)
            matches = {key: self._resolve_match(pending.event) for key, pending in self._pending_tracks.items()}
            self._mark_erased_tracks()
            track_ids = {key: self._put_track(sources[key[0]], key, match) for key, match in matches.items()}
            self._store.outbox.add(filter(None, map(self._resolve_event, self._pending_events)))
            # An erasure cannot run between the row and its files, and leave those behind.
            for key, track_id in track_ids.items():
                if track_id and matches[key].status == "named":
                    self._write_evidence(sources[key[0]], self._pending_tracks[key])
        if self.problem:
            log.info("The store can be written again")
        for key, track_id in track_ids.items():
            self._open_track_ids.pop(key, None)
            if self._pending_tracks[key].event.kind in ("closed", "ended"):
                self._erased_keys.discard(key)
            elif track_id or key in self._erased_keys:
                self._open_track_ids[key] = track_id or 0
        self.problem = ""
        self._pending_tracks.clear()
        self._pending_events.clear()

    def _mark_erased_tracks(self) -> None:
        """A track whose row is missing, or whose erasure is in progress, must not be written again."""
        erased_names, erased_ids = self._store.journal.get_pending_erasures()
        for key, pending in self._pending_tracks.items():
            track_id, match = self._open_track_ids.get(key), pending.event.match
            is_deleted = track_id is not None and (track_id in erased_ids or not self._store.sightings.get(track_id))
            name = self._resolve_name(match.person) or match.person
            if is_deleted or (match.status == "named" and name in erased_names):
                self._erased_keys.add(key)

    def _resolve_event(self, event: SightingEvent) -> SightingEvent | None:
        name = None if (event.camera, event.track) in self._erased_keys else self._resolve_name(event.person)
        return replace(event, person=name) if name else event.to_anonymous()

    def _put_track(self, source: Source, key: TrackKey, match: Match) -> int | None:
        if key in self._erased_keys:
            return None
        source, track = replace(source, keep_unknown=self._keep_unknown), self._pending_tracks[key].event.track
        return self._store.tracks.put(source, track, self._model_fingerprint, match, self._open_track_ids.get(key))

    def _write_evidence(self, source: Source, pending: CameraEvent) -> None:
        directory, number = self._store.directory, pending.event.track.number
        try:
            if pending.still:
                with write_atomically(get_evidence_path(directory, source.id, number, ".jpg")) as partial:
                    partial.write_bytes(pending.still)
            if pending.clip:
                with write_atomically(get_evidence_path(directory, source.id, number, ".mp4")) as partial:
                    pending.clip.write(partial)
        except (OSError, ValueError, av.FFmpegError) as error:
            log.warning("%s: a sighting's still or clip could not be written: %s", source.name, error)

    def _drop_oldest_tracks(self) -> None:
        """Enforce the buffer limits. Stills and clips are large, so only the latest tracks keep theirs."""
        if (excess_count := len(self._pending_tracks) - MAX_HELD_TRACKS) > 0:
            log.error("%d track(s) are lost, since the store cannot be written", excess_count)
        self._pending_tracks = dict(list(self._pending_tracks.items())[-MAX_HELD_TRACKS:])
        for key, pending in list(self._pending_tracks.items())[:-MAX_HELD_EVIDENCE]:
            if pending.still or pending.clip:
                self._pending_tracks[key] = CameraEvent(pending.camera, pending.event)
