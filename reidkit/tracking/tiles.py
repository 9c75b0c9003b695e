"""Fits a frame to the detector's input: whole, and also in tiles if people may be too small for that."""

import math
from typing import NamedTuple

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.runtime.card import ModelCard

MAX_TILES = 200
MAX_ZOOM_STEP = 3.0
LEVEL_OVERLAP = 1.25
"""A tile reports people up to this factor taller than the minimum height of the next coarser level."""


class Tile(NamedTuple):
    scaled_size: tuple[int, int]
    """The width and height to which the whole frame is scaled."""
    window: tuple[int, int, int, int]
    """The part of the scaled frame that is the detector's input."""
    max_height: float = math.inf
    """In scaled pixels. Taller people are detected at a coarser level."""

    def crop_image(self, image: np.ndarray) -> np.ndarray:
        """A view of this tile's part of `image`, which shows the whole frame at any size."""
        x, y = image.shape[1] / self.scaled_size[0], image.shape[0] / self.scaled_size[1]
        left, top, right, bottom = self.window
        return image[int(top * y) : math.ceil(bottom * y), int(left * x) : math.ceil(right * x)]


def plan_tiles(width: int, height: int, card: ModelCard, min_height: float) -> list[Tile]:
    """Tiles in which each person of `min_height` or more is whole and large enough. The first is the whole frame."""
    x, y = card.width / width, card.height / height
    x, y = min(x, y * card.stretch), min(y, x * card.stretch)
    size = max(round(width * x), 1), max(round(height * y), 1)
    tiles = [Tile(size, (0, 0, *size))]
    zoom = card.min_height / (min_height * y)
    level_count = math.ceil(math.log(zoom, MAX_ZOOM_STEP) - 1e-6) if zoom > 1.05 else 0
    for level in range(1, level_count + 1):
        scale = y * zoom ** (level / level_count)
        size = round(width * scale), round(height * scale)
        max_height = min(card.min_height * zoom ** (1 / level_count) * LEVEL_OVERLAP, card.height / 2)
        columns = _compute_spans(size[0], card.width, max_height * 0.6)
        rows = _compute_spans(size[1], card.height, max_height)
        if len(tiles) + len(columns) * len(rows) > MAX_TILES:
            raise ReidkitError(
                f"detecting people {min_height:g} pixels tall in a {width}x{height} frame needs more than "
                f"{MAX_TILES} tiles; raise --min-height"
            )
        tiles += [Tile(size, (left, top, right, bottom), max_height) for top, bottom in rows for left, right in columns]
    return tiles


def _compute_spans(length: int, span_length: int, min_overlap: float) -> list[tuple[int, int]]:
    if length <= span_length:
        return [(0, length)]
    count = math.ceil((length - min_overlap) / (span_length - min_overlap))
    return [(round(start), round(start) + span_length) for start in np.linspace(0, length - span_length, count)]
