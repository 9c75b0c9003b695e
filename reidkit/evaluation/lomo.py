"""LOMO, the Local Maximal Occurrence descriptor of colour and texture (Liao et al., CVPR 2015)."""

from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

HEIGHT, WIDTH = 128, 48
WINDOW, STEP, SCALES = 10, 5, 3
SILTP_RADII, SILTP_TOLERANCE = (3, 5), 0.3
RETINEX_SIGMAS, RETINEX_DEVIATIONS = (5, 20), 3


def compute_lomo(image: np.ndarray) -> np.ndarray:
    """26,960 values of unit length, for a uint8 RGB image of HEIGHT x WIDTH."""
    color = _apply_retinex(image)
    gray: np.ndarray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    color_histograms, texture_histograms = [], []
    for _ in range(SCALES):
        hsv = cv2.cvtColor(color, cv2.COLOR_RGB2HSV) * np.array([8 / 360, 8, 8])
        color_histograms.append(compute_maximal_occurrence(hsv.astype(np.intp).clip(0, 7) @ [64, 8, 1], 8**3))
        texture_histograms += [compute_maximal_occurrence(compute_siltp(gray, radius), 3**4) for radius in SILTP_RADII]
        color, gray = (cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in (color, gray))
    halves = [
        np.log1p(np.concatenate(counts, axis=None), dtype=np.float32)
        for counts in (color_histograms, texture_histograms)
    ]
    return np.concatenate([half / np.linalg.norm(half) for half in halves]) * np.float32(0.5**0.5)


def compute_maximal_occurrence(codes: np.ndarray, bin_count: int) -> np.ndarray:
    """(rows of windows, bins): each code's highest count in any window of the row, which ignores sideways shifts."""
    windows = sliding_window_view(codes, (WINDOW, WINDOW))[::STEP, ::STEP]
    rows, columns = windows.shape[:2]
    offsets = bin_count * np.arange(rows * columns).reshape(rows, columns, 1, 1)
    return (
        np.bincount((windows + offsets).ravel(), minlength=rows * columns * bin_count).reshape(rows, columns, -1).max(1)
    )


def compute_siltp(gray: np.ndarray, radius: int) -> np.ndarray:
    """Scale-invariant local ternary patterns: whether each of four neighbours is like a pixel, darker or brighter."""
    padded = np.pad(gray, radius, "edge")
    codes = np.zeros(gray.shape, np.intp)
    for top, left in radius * np.array([(1, 2), (0, 1), (1, 0), (2, 1)]):
        neighbor = padded[top : top + gray.shape[0], left : left + gray.shape[1]]
        codes = 3 * codes + (neighbor < (1 - SILTP_TOLERANCE) * gray) + 2 * (neighbor > (1 + SILTP_TOLERANCE) * gray)
    return codes


def _apply_retinex(image: np.ndarray) -> np.ndarray:
    """Normalize the illumination: the log ratio of each pixel to its surround, stretched about its mean to fill 0 to 1.

    The three channels share one surround. If each had its own, a large patch of any colour would turn grey.
    """
    pixels = image.astype(np.float32) + 1
    surrounds = [
        _create_blur_matrix(HEIGHT, sigma) @ pixels.mean(2) @ _create_blur_matrix(WIDTH, sigma).T
        for sigma in RETINEX_SIGMAS
    ]
    ratios = np.log(pixels) - np.log(surrounds).mean(0)[..., None]
    return (0.5 + (ratios - ratios.mean()) / max(2 * RETINEX_DEVIATIONS * ratios.std(), 0.01)).clip(0, 1)


@cache
def _create_blur_matrix(length: int, sigma: float) -> np.ndarray:
    positions = np.arange(length, dtype=np.float32)
    weights = np.exp(-0.5 * ((positions[:, None] - positions) / sigma) ** 2)
    return weights / weights.sum(1, keepdims=True)
