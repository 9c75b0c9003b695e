"""Color features of body regions. An embedder is trained to ignore lighting, and so loses some of the color."""

from collections.abc import Sequence

import cv2
import numpy as np

from reidkit.tracking.embedding import align_crops
from reidkit.tracking.inspector import Extent

HEIGHT, WIDTH, STRIPE_COUNT, GRID_COLUMNS = 48, 24, 8, 4
HUE_BINS, GRAY_BINS = 12, 8
BIN_COUNT = 4 * HUE_BINS + GRAY_BINS
"""Each hue is weak or strong, and dark or light. Pixels with almost no chroma are binned by lightness."""
MIN_CHROMA, STRONG_CHROMA, MIN_LIGHTNESS = 7, 22, 115
"""In OpenCV's 8-bit Lab units."""
_COLUMN_WEIGHTS = np.exp(-0.5 * (np.linspace(-1, 1, WIDTH) / 0.35) ** 2)
"""The background is at the sides of a crop."""


def compute_color_features(crops: Sequence[np.ndarray], extents: Sequence[Extent]) -> np.ndarray:
    """For each RGB crop, a color histogram of each horizontal stripe, and the mean Lab color of each grid cell."""
    images, count = align_crops(crops, extents, HEIGHT, WIDTH), len(crops)
    lab = cv2.cvtColor(images.reshape(-1, WIDTH, 3), cv2.COLOR_RGB2LAB).astype(np.float32) - np.float32([0, 128, 128])
    lightness, a, b = np.moveaxis(lab, -1, 0)
    chroma, hue = np.hypot(a, b), ((np.arctan2(b, a) / (2 * np.pi) + 1) * HUE_BINS).astype(int) % HUE_BINS
    color_bins = GRAY_BINS + 4 * hue + 2 * (chroma >= STRONG_CHROMA) + (lightness >= MIN_LIGHTNESS)
    bins = np.where(chroma < MIN_CHROMA, (lightness * GRAY_BINS / 256).astype(int), color_bins)
    stripe_height = HEIGHT // STRIPE_COUNT
    bins += (np.arange(len(bins)) // stripe_height * BIN_COUNT)[:, None]
    weights = np.tile(_COLUMN_WEIGHTS / _COLUMN_WEIGHTS.sum() / stripe_height, len(bins))
    histograms = np.bincount(bins.ravel(), weights, count * STRIPE_COUNT * BIN_COUNT).reshape(count, -1)
    cells = lab.reshape(count, STRIPE_COUNT, stripe_height, GRID_COLUMNS, -1, 3).mean(axis=(2, 4))
    means = (cells - [128, 0, 0]) / [128, 32, 32]
    return np.hstack([np.sqrt(histograms), means.reshape(count, -1)]).astype(np.float32)
