"""The tracker's output: plain data that does not depend on a gallery."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol, TypeVar

import numpy as np

from reidkit.tracking import parameters as p

Box = tuple[float, float, float, float]
"""Left, top, right, bottom, in pixels of the frame as displayed."""
Offset = tuple[float, float]
"""The scene's displacement by camera motion, in pixels: frame coordinates minus stabilized coordinates."""
NO_OFFSET: Offset = 0.0, 0.0


@dataclass(frozen=True)
class Crop:
    """One image of a person."""

    time: float
    quality: float
    """From 0 to 1: how complete, unoccluded and large the person is."""
    jpeg: bytes


@dataclass(frozen=True)
class Visibility:
    """The imaging conditions of a track. They select what it is compared with, and explain a missing name."""

    visible_fraction: float = 1.0
    """The fraction of the body's height that was visible."""
    is_gray: bool = False
    height: float = 0.0
    """The full body's height in pixels, or 0 if it is unknown."""
    noise: float = 0.0
    """Sensor noise, relative to the crops' contrast."""


@dataclass(frozen=True, eq=False)
class Track:
    """One person's continuous presence, as known so far. A later track with the same number replaces this one."""

    number: int
    start: float
    end: float
    vector: np.ndarray
    """The quality-weighted mean appearance: float32, of unit length."""
    weight: float
    """The sum of the qualities of the crops in `vector`."""
    crops: tuple[Crop, ...]
    """A few crops that span the track, by descending quality."""
    path: np.ndarray
    """Rows of frame, time, left, top, right, bottom. Boxes between two rows are interpolated linearly."""
    closed: bool = True
    visibility: Visibility = Visibility()
    view_index: int = 0
    """Which view of a split or fisheye source shows it. Each view is matched and linked as a camera."""


class CropLike(Protocol):
    @property
    def time(self) -> float: ...

    @property
    def quality(self) -> float: ...


CropT = TypeVar("CropT", bound=CropLike)


def select_crops(crops: Sequence[CropT], count: int) -> list[CropT]:
    """Reduce `crops`, which are in order of time, to `count`, preferring high quality and even spacing."""
    kept = list(crops)
    while len(kept) > count:
        span = kept[-1].time - kept[0].time
        gaps = [span, *(later.time - earlier.time for earlier, later in pairwise(kept)), span]
        values = [crop.quality**3 * (gaps[index] * gaps[index + 1]) ** 0.25 for index, crop in enumerate(kept)]
        del kept[values.index(min(values))]
    return kept


def is_color_preferred(color_weight: float, gray_weight: float) -> bool:
    """Whether a track with both kinds of crops is described by its color crops, which are more discriminative."""
    return color_weight >= min(gray_weight, p.COLOR_MIN_WEIGHT)


def merge_tracks(earlier: Track, later: Track, crop_count: int) -> Track:
    """Concatenate two tracks of one person. Of a color and a grayscale track, only one gives the appearance."""
    parts = [earlier, later]
    if earlier.visibility.is_gray != later.visibility.is_gray:
        color, gray = (later, earlier) if earlier.visibility.is_gray else (earlier, later)
        parts = [color if is_color_preferred(color.weight, gray.weight) else gray]
    vector_sum = np.sum([part.weight * part.vector for part in parts], axis=0)
    crops = sorted((crop for part in parts for crop in part.crops), key=lambda crop: crop.time)
    return replace(
        max(parts, key=lambda part: part.weight),
        start=earlier.start,
        end=later.end,
        vector=(vector_sum / np.linalg.norm(vector_sum)).astype(np.float32),
        weight=sum(part.weight for part in parts),
        crops=tuple(sorted(select_crops(crops, crop_count), key=lambda crop: -crop.quality)),
        path=np.concatenate([earlier.path, later.path]),
    )


def interpolate_frames(path: np.ndarray) -> np.ndarray:
    """Rows of frame, left, top, right, bottom, for every frame from the first to the last of `path`."""
    frames = np.arange(path[0, 0], path[-1, 0] + 1)
    return np.column_stack([frames, *(np.interp(frames, path[:, 0], side) for side in path[:, 2:].T)])


def interpolate_boxes(path: np.ndarray, times: np.ndarray | float) -> np.ndarray:
    """The box at each of `times`. Outside the time range of `path`, that is its first or last box."""
    return np.stack([np.interp(times, path[:, 1], side) for side in path[:, 2:].T], axis=-1)
