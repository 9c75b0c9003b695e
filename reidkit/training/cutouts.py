"""Segmenting pedestrians in re-identification crops, to be pasted into the detector's training images."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from reidkit.cpu import get_cpu_count

HEIGHT, WIDTH = 128, 48


def extract_cutouts(crops: np.ndarray) -> list[np.ndarray]:
    """Return RGBA images, cropped to the person. Crops in which GrabCut loses the head or the legs are omitted."""
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        return [cutout for cutout in executor.map(_segment_crop, crops) if cutout is not None]


def _make_initial_mask() -> np.ndarray:
    y, x = np.mgrid[0 : 1 : HEIGHT * 1j, -0.5 : 0.5 : WIDTH * 1j]
    x = np.abs(x)
    outline = np.interp(y, [0, 0.03, 0.14, 0.22, 0.55, 0.96, 1], [0, 0.14, 0.16, 0.36, 0.36, 0.34, 0])
    mask = np.where(x < outline, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    mask[x > outline + 0.15] = cv2.GC_BGD
    mask[(x < 0.07) & (y > 0.09) & (y < 0.6)] = cv2.GC_FGD
    return mask


def _segment_crop(crop: np.ndarray) -> np.ndarray | None:
    labels = _make_initial_mask()
    cv2.setRNGSeed(0)
    cv2.grabCut(crop, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK)
    foreground = labels % 2
    widths = foreground.mean(1)
    is_complete = widths[8:118].min() > 0.08 and widths[6:14].mean() > 0.2
    if not is_complete or widths[6:12].mean() > 0.5 or foreground.mean() > 0.6:
        return None
    left, top, width, height = cv2.boundingRect(foreground)
    alpha = cv2.GaussianBlur(foreground * 255, (3, 3), 0)
    return np.dstack([crop, alpha])[top : top + height, left : left + width].copy()
