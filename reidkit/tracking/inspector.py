"""The crop inspector: a small network that estimates which part of a body a crop shows, and whether it is a person."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reidkit.media.photo import resize_image
from reidkit.runtime.card import PADDING
from reidkit.runtime.runner import Runner
from reidkit.tracking import parameters as p


class Extent(NamedTuple):
    """The part of a body that a crop shows, from 0 at the top of the head to 1 at the soles."""

    top: float = 0.0
    bottom: float = 1.0

    @property
    def fraction(self) -> float:
        return self.bottom - self.top


FULL_BODY = Extent()


def letterbox_crops(crops: Sequence[np.ndarray], height: int, width: int) -> np.ndarray:
    """Center each crop in a padded image. Its aspect ratio is preserved, since the inspector depends on it."""
    images = np.full((len(crops), height, width, 3), PADDING, np.uint8)
    for index, crop in enumerate(crops):
        scale = min(height / crop.shape[0], width / crop.shape[1])
        rows, columns = max(round(crop.shape[0] * scale), 1), max(round(crop.shape[1] * scale), 1)
        top, left = (height - rows) // 2, (width - columns) // 2
        images[index, top : top + rows, left : left + columns] = resize_image(crop, rows, columns)
    return images


def inspect_crops(inspector: Runner, crops: Sequence[np.ndarray]) -> np.ndarray:
    """For each crop, the top and the bottom of its extent, and the probability that it shows a person."""
    return inspector(letterbox_crops(crops, inspector.card.height, inspector.card.width))[0]


def estimate_extents(inspector: Runner, crops: Sequence[np.ndarray]) -> tuple[list[Extent], list[float | None]]:
    """Each crop's extent and person probability.

    A crop of at least FULL_BODY_ASPECT is not inspected: its extent is FULL_BODY, and its probability is None.
    """
    extents = [FULL_BODY] * len(crops)
    probabilities: list[float | None] = [None] * len(crops)
    if indices := [index for index, crop in enumerate(crops) if crop.shape[0] < p.FULL_BODY_ASPECT * crop.shape[1]]:
        outputs = inspect_crops(inspector, [crops[index] for index in indices]).tolist()
        for index, (top, bottom, probability) in zip(indices, outputs, strict=True):
            probabilities[index] = probability
            if probability >= p.EXTENT_MIN_PROBABILITY:
                top, bottom = top * (top > p.MIN_TRUNCATION), bottom if bottom < 1 - p.MIN_TRUNCATION else 1.0
                extents[index] = Extent(min(top, 1 - p.MIN_EXTENT), max(bottom, min(top + p.MIN_EXTENT, 1)))
    return extents, probabilities
