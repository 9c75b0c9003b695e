"""Where a visitor stood: time in zones, moves between zones, and heat maps."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from reidkit.reports.timeline import Timeline
from reidkit.reports.visits.intervals import Interval, merge_intervals
from reidkit.reports.visits.options import NamedZone
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store
from reidkit.tracking.zones import Zone

SAMPLE_INTERVAL_S = 0.2
MAX_OCCLUSION_S = 5.0
"""Positions are interpolated between two tracks of a visitor in one view that are at most this far apart."""
MIN_ENTRY_S = 1.0
"""A shorter time in a zone, or outside it, is box jitter at its edge, and is not a move."""
HEAT_MAP_SHAPE = 72, 96
_MAX_COORDINATE = 1 - 1e-9
"""Feet on the frame's right or bottom edge are inside a zone that extends to that edge."""


class PositionReader:
    """Reads the foot positions of tracks: the bottom center of each box, in fractions of the frame."""

    def __init__(self, store: Store, sources: Mapping[str, Source], timeline: Timeline) -> None:
        self._store, self._sources, self._timeline = store, sources, timeline
        self._view_indices: dict[str, dict[int, int]] = {}

    def iterate_trajectories(self, sightings: Iterable[Sighting]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield a camera and rows of time, x and y for each continuous part of `sightings`, which are sorted."""
        parts_by_view: dict[tuple[str, int], list[list[np.ndarray]]] = defaultdict(list)
        for sighting in sightings:
            if (positions := self._read_positions(sighting)) is not None:
                parts = parts_by_view[sighting.camera, self._get_view_index(sighting)]
                if parts and 0 <= positions[0, 0] - parts[-1][-1][-1, 0] <= MAX_OCCLUSION_S:
                    parts[-1].append(positions)
                else:
                    parts.append([positions])
        for (camera, _), parts in parts_by_view.items():
            for part in parts:
                yield camera, np.concatenate(part)

    def _read_positions(self, sighting: Sighting) -> np.ndarray | None:
        source, path = self._sources[sighting.video], self._store.tracks.get_path(sighting.id)
        if not (len(path) and source.width and source.height):
            return None
        times = path[:, 1] + self._timeline.get_offset(sighting.video)
        return np.column_stack([times, (path[:, 2] + path[:, 4]) / 2 / source.width, path[:, 5] / source.height])

    def _get_view_index(self, sighting: Sighting) -> int:
        if sighting.video not in self._view_indices:
            self._view_indices[sighting.video] = self._store.tracks.read_view_indices(self._sources[sighting.video])
        return self._view_indices[sighting.video].get(sighting.id, 0)


class SampledTrajectory:
    """A trajectory divided into equal time steps, with the position at the middle of each."""

    def __init__(self, positions: np.ndarray) -> None:
        times = positions[:, 0]
        step_count = max(math.ceil((times[-1] - times[0]) / SAMPLE_INTERVAL_S), 1)
        self._start_s, self._step_s = times[0], (times[-1] - times[0]) / step_count
        midpoints = self._start_s + (np.arange(step_count) + 0.5) * self._step_s
        self._x, self._y = (
            np.interp(midpoints, times, positions[:, column]).clip(0, _MAX_COORDINATE) for column in (1, 2)
        )

    def find_intervals_in(self, zone: Zone) -> list[Interval]:
        is_inside = np.concatenate([[False], are_points_in_polygon(self._x, self._y, zone), [False]])
        boundaries = (self._start_s + np.flatnonzero(is_inside[1:] != is_inside[:-1]) * self._step_s).tolist()
        return list(zip(boundaries[::2], boundaries[1::2], strict=True))

    def add_to_heat_map(self, heat_map: np.ndarray) -> None:
        """Add the seconds spent in each cell."""
        rows, columns = heat_map.shape
        np.add.at(heat_map, ((self._y * rows).astype(int), (self._x * columns).astype(int)), self._step_s)


def are_points_in_polygon(x: np.ndarray, y: np.ndarray, polygon: Zone) -> np.ndarray:
    """The even-odd rule, for many points at once."""
    is_inside = np.zeros(len(x), bool)
    for (x0, y0), (x1, y1) in pairwise((*polygon, polygon[0])):
        if y0 != y1:
            is_inside ^= ((y < y0) != (y < y1)) & (x < x0 + (y - y0) * ((x1 - x0) / (y1 - y0)))
    return is_inside


def find_zone_intervals(
    trajectories: Iterable[tuple[str, SampledTrajectory]], zones: Sequence[NamedZone]
) -> dict[str, list[Interval]]:
    """By zone name, when the visitor was inside. Time that several cameras cover counts once."""
    intervals: dict[str, list[Interval]] = {zone.name: [] for zone in zones}
    for camera, trajectory in trajectories:
        for zone in zones:
            if zone.applies_to(camera):
                intervals[zone.name] += trajectory.find_intervals_in(zone.corners)
    return {name: merge_intervals(zone_intervals) for name, zone_intervals in intervals.items()}


def list_route(zone_intervals: Mapping[str, Sequence[Interval]]) -> list[str]:
    """Return the zone names in order of entry, without consecutive repetitions."""
    entries = sorted(
        (start, name)
        for name, intervals in zone_intervals.items()
        for start, end in merge_intervals(intervals, MIN_ENTRY_S)
        if end - start >= MIN_ENTRY_S
    )
    return [name for index, (_, name) in enumerate(entries) if not index or name != entries[index - 1][1]]
