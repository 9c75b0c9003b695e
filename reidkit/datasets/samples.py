"""Labelled images of people, and loading them as a network's input."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reidkit.cpu import get_cpu_count
from reidkit.media.photo import read_photo, resize_image


@dataclass(frozen=True)
class Sample:
    path: Path
    person: str
    """Unique within one data set only."""
    camera: int
    """0 if it is unknown."""
    track: str = ""
    """Shared by the harvested crops of one track, which are too alike to count as each other's matches."""

    @property
    def origin(self) -> str | Path:
        return self.track or self.path


@dataclass(frozen=True)
class Dataset:
    name: str
    """As a model's card lists it. See `names.DatasetName`."""
    train: list[Sample]
    query: list[Sample]
    gallery: list[Sample]
    credit: str = "not stated"
    terms: str = "not stated"
    splits: int = 1
    """The number of train/test splits that the protocol averages over."""
    single_shot: bool = False
    """Whether a query is ranked against only one gallery image of each person."""
    more_queries: list[Sample] = field(default_factory=list)
    """Additional images of the queries' people, for multi-query scoring only."""


def load_images(samples: Sequence[Sample | Path], height: int, width: int) -> np.ndarray:
    """uint8 RGB (N, height, width, 3). A broken image raises a ReidkitError that names it."""
    images = np.empty((len(samples), height, width, 3), np.uint8)

    def load_chunk(start: int) -> None:
        for index, sample in enumerate(samples[start : start + 32], start):
            images[index] = resize_image(
                read_photo(sample.path if isinstance(sample, Sample) else sample), height, width
            )

    with ThreadPoolExecutor(min(get_cpu_count(), 8)) as executor:
        list(executor.map(load_chunk, range(0, len(samples), 32)))
    return images
