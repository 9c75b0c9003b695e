"""Identities for the tracks of several cameras, in memory, while those tracks are still growing."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from reidkit.live.writer import TrackKey
from reidkit.matching.linking import link_tracks
from reidkit.matching.reviews import ReviewConstraints
from reidkit.matching.table import TrackTable, compute_displacement
from reidkit.runs.linking import assign_stable_ids
from reidkit.store.tracks import NO_PATH
from reidkit.tracking.track import Track

MAX_RECENT_TRACKS = 500
"""Provisional identities come from this many latest tracks, which bounds the time that one frame can take."""
MIN_LINK_INTERVAL_S, LINK_INTERVAL_PER_TRACK_S = 1.0, 0.01


class _Entry(NamedTuple):
    track: Track
    """Without crops and boxes. Its number is unique across cameras, and ascends in order of appearance."""
    displacement: float


class IdentityIndex:
    """It is not thread-safe."""

    def __init__(self, calibration: Mapping[str, Any]) -> None:
        self.identities: dict[TrackKey, int] = {}
        """As of the latest linking. An identity keeps its number while most of its tracks stay together."""
        self._calibration, self._numbers, self._max_identity = calibration, count(), 0
        self._entries: dict[TrackKey, _Entry] = {}
        """In order of their latest update."""
        self._first_unlinked_times: dict[str, float] = {}

    def add_tracks(self, camera: str, tracks: list[Track], time: float) -> None:
        """Insert or replace `tracks`, and link the recent ones if that is due at `time` on this camera's timeline."""
        for track in tracks:
            previous = self._entries.pop((camera, track.number), None)
            summary = replace(track, number=previous.track.number if previous else next(self._numbers))
            entry = _Entry(replace(summary, crops=(), path=NO_PATH), compute_displacement(track.path))
            self._entries[camera, track.number] = entry
            self._first_unlinked_times.setdefault(camera, time)
        track_count = min(len(self._entries), MAX_RECENT_TRACKS)
        interval_s = max(MIN_LINK_INTERVAL_S, LINK_INTERVAL_PER_TRACK_S * track_count)
        if time - self._first_unlinked_times.get(camera, time) >= interval_s:
            self.update_identities(MAX_RECENT_TRACKS)

    def update_identities(self, max_tracks: int | None = None) -> None:
        """Link the latest `max_tracks` tracks, or all."""
        self._first_unlinked_times.clear()
        keys = {self._entries[key].track.number: key for key in islice(reversed(self._entries), max_tracks)}
        if not keys:
            return
        entries_by_camera = defaultdict(list)
        for _, key in sorted(keys.items()):
            entries_by_camera[key[0]].append(self._entries[key])
        tables = [_to_table(entries) for _, entries in sorted(entries_by_camera.items())]
        numbers = np.concatenate([table.keys for table in tables]).tolist()
        labels = link_tracks(tables, self._calibration, ReviewConstraints()).tolist()
        previous = {number: self.identities[key] for number, key in keys.items() if key in self.identities}
        identities = assign_stable_ids(dict(sorted(zip(numbers, labels, strict=True))), previous, self._max_identity)
        self.identities.update({keys[number]: identity for number, identity in identities.items()})
        self._max_identity = max(self._max_identity, *identities.values())

    def drop_vectors(self) -> None:
        self._entries.clear()


def _to_table(entries: list[_Entry]) -> TrackTable:
    table = TrackTable.from_tracks([entry.track for entry in entries])
    return replace(table, displacements=np.array([entry.displacement for entry in entries]))
