"""Prepares the tracks of all cameras for linking: centered vectors, impostor statistics and time order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reidkit.matching import parameters as p
from reidkit.matching.cohort import Cohort
from reidkit.matching.constraints import find_overlapping_pairs
from reidkit.matching.scorer import Scorer
from reidkit.matching.table import TrackTable
from reidkit.runtime.calibration import to_log_similarity
from reidkit.vectors import l2_normalize

BLOCK_SIZE = 4096


class NormalizedTracks(NamedTuple):
    """The tracks of all cameras, with the mean vectors of the site and of each camera subtracted."""

    table: TrackTable
    statistics: dict[str, np.ndarray]
    """Per-track values, of which a group has the weighted mean."""
    cameras: np.ndarray
    timelines: np.ndarray
    """Equal for cameras that share a clock."""
    ranks: np.ndarray
    """The order of the start times. Different timelines are far apart."""
    occupancies: np.ndarray
    """Two people's tracks on one camera co-occur with about the sum of their values as the probability."""


def normalize_tracks(tables: Sequence[TrackTable], scorer: Scorer) -> NormalizedTracks:
    table = TrackTable.concatenate(tables)
    cameras = np.arange(len(tables)).repeat([len(camera_table) for camera_table in tables])
    has_clock = np.bincount(cameras, np.isnan(table.clocks))[cameras] == 0
    timelines = np.where(has_clock, 0, cameras + 1)
    order = np.lexsort((np.where(has_clock, table.clocks, table.starts), timelines))
    ranks = order.argsort() + timelines * (p.ADJACENT_TRACKS + 1)

    # Tracks of different cameras never co-occur.
    offsets = cameras * (table.ends.max() - table.starts.min() + 1)
    table = replace(table, starts=table.starts + offsets, ends=table.ends + offsets)
    statistics = {
        name: np.empty(len(table), np.float32)
        for name in ("camera_mean", "mean", "std", "people_count", "small_camera")
    }
    for is_gray in set(table.is_gray.tolist()):
        rows = np.flatnonzero(table.is_gray == is_gray)
        _normalize_rows(table, rows[np.lexsort((table.starts[rows], cameras[rows]))], cameras, scorer, statistics)
    statistics |= {"hidden": 1 - table.visible, "gray": table.is_gray}
    return NormalizedTracks(
        table, statistics, cameras, timelines, ranks, np.concatenate([*map(_compute_occupancies, tables)])
    )


def _compute_occupancies(table: TrackTable) -> np.ndarray:
    """Proportional to the durations, and scaled to explain the camera's number of co-occurring pairs."""
    durations = table.ends - table.starts
    return durations * len(find_overlapping_pairs(table)) / max((len(table) - 1) * durations.sum(), 1e-6)


def _normalize_rows(
    table: TrackTable, rows: np.ndarray, cameras: np.ndarray, scorer: Scorer, statistics: dict[str, np.ndarray]
) -> None:
    """Center `table.vectors[rows]` in place, and fill `statistics`. `rows` are sorted by camera and time."""
    sample = rows[:: len(rows) // p.COHORT_SIZE + 1]
    site = Cohort(table.take(sample), scorer)
    # Lighting changes, so a camera's center is estimated from `COHORT_SIZE` consecutive tracks.
    camera_rows = np.split(rows, np.flatnonzero(np.diff(cameras[rows])) + 1)
    chunks = [chunk for part in camera_rows for chunk in np.array_split(part, len(part) // p.COHORT_SIZE or 1)]
    for chunk in chunks:
        cohort = (
            site if len(chunk) == len(sample) == len(rows) else Cohort(table.take(chunk), scorer, (site.mean, site.std))
        )
        site_fraction = p.CENTER_PRIOR_WEIGHT / (cohort.people_count + p.CENTER_PRIOR_WEIGHT) * (len(chunks) > 1)
        table.vectors[chunk] = l2_normalize(table.vectors[chunk] - cohort.center - site_fraction * site.center)
        statistics["camera_mean"][chunk] = cohort.mean - scorer.card.mean
        statistics["small_camera"][chunk] = 1 / (1 + cohort.people_count)

    # The prior for centered vectors is the part of the shared component that shrinkage has left in them.
    shared = -np.expm1(-site.mean)
    residual = shared * (p.CENTER_PRIOR_WEIGHT / (site.people_count + p.CENTER_PRIOR_WEIGHT)) ** 2
    site = Cohort(table.take(sample), scorer, (float(to_log_similarity(residual / (residual + 1 - shared))), site.std))
    for block in np.array_split(rows, len(rows) // BLOCK_SIZE + 1):
        _, statistics["mean"][block], statistics["std"][block] = site.describe_tracks(table.take(block))
    statistics["people_count"][rows] = site.people_count
