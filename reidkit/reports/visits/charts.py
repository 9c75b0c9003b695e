"""The data of the visits page's charts."""

import base64
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from reidkit.reports.pages import to_data_url
from reidkit.reports.timeline import Axis, Timeline
from reidkit.reports.visits.backgrounds import group_sources_by_camera, read_background
from reidkit.reports.visits.intervals import compute_overlap_counts
from reidkit.reports.visits.options import NamedZone
from reidkit.reports.visits.results import Visit, VisitSummary
from reidkit.store.store import Store

OCCUPANCY_BIN_COUNT = 480
STAY_BOUNDARIES_S = (0, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14_400, float("inf"))
HEAT_MAP_SIGMA_CELLS = 1.5
MAX_HEAT_MAP_OPACITY = 0.75


class OccupancyChart(NamedTuple):
    counts: list[int]
    """For each of a number of equal time bins, the most visits in progress at once."""
    ticks: list[tuple[float, str]]
    """Positions in percent, and their labels."""


class CameraMap(NamedTuple):
    camera: str
    aspect: float
    background_url: str | None
    heat_map_url: str
    zones: list[NamedZone]


def build_occupancy_chart(visits: Sequence[Visit], timeline: Timeline) -> OccupancyChart:
    times, counts = compute_overlap_counts((visit.start_s, visit.end_s) for visit in visits)
    if not len(times):
        return OccupancyChart([], [])
    duration_s = max(times[-1] - times[0], 1)
    edges = times[0] + np.arange(OCCUPANCY_BIN_COUNT) * duration_s / OCCUPANCY_BIN_COUNT
    peaks = counts[times.searchsorted(edges, "right") - 1]
    np.maximum.at(peaks, edges.searchsorted(times, "right") - 1, counts)
    return OccupancyChart(peaks.tolist(), Axis(timeline, float(times[0]), float(duration_s)).list_ticks())


def build_stay_histogram(visits: Sequence[Visit]) -> list[tuple[str, int]]:
    """Return a label and a count for each range of durations, from the first that has a visit to the last."""
    counts = np.histogram([visit.duration_s for visit in visits], STAY_BOUNDARIES_S)[0]
    labels = [
        f"{_format_boundary(low)} to {_format_boundary(high)}" if np.isfinite(high) else f"over {_format_boundary(low)}"
        for low, high in pairwise(STAY_BOUNDARIES_S)
    ]
    used = np.flatnonzero(counts)
    return list(zip(labels, counts.tolist(), strict=True))[used[0] : used[-1] + 1] if len(used) else []


def _format_boundary(seconds: float) -> str:
    return f"{seconds:g} s" if seconds < 60 else f"{seconds / 60:g} min" if seconds < 3600 else f"{seconds / 3600:g} h"


def build_camera_maps(store: Store, summary: VisitSummary) -> list[CameraMap]:
    maps = []
    for camera, sources in sorted(group_sources_by_camera(store.sources.list_all()).items()):
        if camera in summary.heat_maps:
            background = read_background(store, sources)
            maps.append(
                CameraMap(
                    camera,
                    sources[0].width / sources[0].height,
                    to_data_url(background) if background else None,
                    _render_heat_map(summary.heat_maps[camera]),
                    [zone for zone in summary.options.all_zones if zone.applies_to(camera)],
                )
            )
    return maps


def _render_heat_map(seconds: np.ndarray) -> str:
    """Return the data URL of a translucent PNG. The scale is a square root, so that aisles show beside a queue."""
    smoothed = cv2.GaussianBlur(seconds, (0, 0), HEAT_MAP_SIGMA_CELLS)
    levels = np.sqrt(smoothed / (smoothed.max() or 1))
    colors = cv2.applyColorMap((255 * levels).astype(np.uint8), cv2.COLORMAP_TURBO)
    alpha = (255 * MAX_HEAT_MAP_OPACITY * np.minimum(3 * levels, 1)).astype(np.uint8)
    return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", np.dstack([colors, alpha]))[1]).decode()
