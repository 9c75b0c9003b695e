"""Embeds crops of people. Tracks, gallery photos and queries share this preprocessing, so their vectors compare."""

from collections.abc import Sequence

import numpy as np

from reidkit.media.photo import resize_image
from reidkit.runtime.card import PADDING
from reidkit.runtime.models import get_inspector
from reidkit.runtime.runner import Runner
from reidkit.tracking.inspector import FULL_BODY, Extent, estimate_extents


def embed_crops(embedder: Runner, crops: Sequence[np.ndarray], extents: Sequence[Extent] | None = None) -> np.ndarray:
    """Unit vectors for RGB `crops` of any size. Without `extents`, the inspector estimates them."""
    if extents is None:
        extents = estimate_extents(get_inspector(embedder), crops)[0]
    return embedder(align_crops(crops, extents, embedder.card.height, embedder.card.width))[0]


def align_crops(crops: Sequence[np.ndarray], extents: Sequence[Extent], height: int, width: int) -> np.ndarray:
    """Resize each crop into its extent of a padded full-body image, so that a torso is not compared with legs."""
    images = np.empty((len(crops), height, width, 3), np.uint8)
    for index, (crop, extent) in enumerate(zip(crops, extents, strict=True)):
        if extent != FULL_BODY:
            images[index].fill(PADDING)
        top, bottom = round(extent.top * height), round(extent.bottom * height)
        images[index, top:bottom] = resize_image(crop, bottom - top, width)
    return images
