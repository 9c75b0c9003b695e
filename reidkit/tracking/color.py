"""Detects grayscale images and shadows, and estimates noise."""

import cv2
import numpy as np

from reidkit.media.frame import Frame
from reidkit.tracking import parameters as p

SAMPLE_SIZE = 48, 32


def is_gray(image: np.ndarray, max_chroma: float = p.GRAY_MAX_CHROMA, allow_tint: bool = True) -> bool:
    """Whether `image` has at most the faint tint of night mode. Small colored areas, such as a clock, are ignored."""
    sample = cv2.cvtColor(cv2.resize(image, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2YCrCb)
    pixels = np.ones((4, sample.size // 3), np.float32)  # rows: Y, Cr, Cb, 1
    pixels[:3] = sample.reshape(-1, 3).T
    transform = [[0.0, 1, 0, -128], [0.0, 0, 1, -128]]
    if allow_tint:  # subtract a bounded linear regression of each chroma channel on luma
        means = cv2.mean(sample)[:3]
        moments = pixels.dot(pixels[0] - means[0]).tolist()
        for row, mean, moment in zip(transform, means[1:], moments[1:3], strict=True):
            slope = _clip((moment - mean * moments[3]) / (moments[0] - means[0] * moments[3] + 1), p.MAX_TINT / 128)
            row[0], row[3] = -slope, slope * means[0] - 128 - _clip(mean - 128, p.MAX_TINT)
    is_outlier = np.abs(np.array(transform, np.float32).dot(pixels)) > max_chroma
    return int(np.count_nonzero(is_outlier[0] | is_outlier[1])) < p.GRAY_MAX_OUTLIERS * pixels.shape[1]


def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def are_gray(frame: Frame, crops: list[np.ndarray]) -> bool:
    """Whether both `crops` and `frame` are grayscale. In a color frame, gray clothing is informative."""
    if _has_strong_chroma(crops[0]) or not all(map(is_gray, crops)):
        return False
    lower, upper = np.quantile(frame.to_gray(SAMPLE_SIZE[0]), [0.25, 0.75])
    return is_gray(frame.to_rgb(), allow_tint=upper - lower > p.TINT_MIN_LUMA_RANGE)  # a uniform wall is not a tint


def _has_strong_chroma(image: np.ndarray) -> bool:
    """A fast test that excludes most color crops."""
    luma_std, *chroma_stds = cv2.meanStdDev(cv2.cvtColor(image[::4, ::4], cv2.COLOR_RGB2YCrCb))[1].ravel().tolist()
    return max(chroma_stds) > luma_std * p.MAX_TINT / 128 + 2 * p.GRAY_MAX_CHROMA


def is_shadow(image: np.ndarray) -> bool:
    """Whether `image` is a bright surface with a slightly darker center of the same hue."""
    gray = cv2.cvtColor(cv2.resize(image, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)
    levels = np.sort(gray, axis=None, kind="stable")  # a radix sort
    dark_level, bright_level = int(levels[gray.size // 100]), int(levels[-gray.size // 20])
    return (
        bright_level > p.SHADOW_MIN_SURFACE_LUMA
        and dark_level > p.SHADOW_MIN_LUMA_RATIO * bright_level
        and bool(gray[4:-4, 16:-16].mean() < gray.mean() - 1)
        and is_gray(image, 2 * p.GRAY_MAX_CHROMA)
    )


def to_gray(image: np.ndarray) -> np.ndarray:
    """Grayscale with three equal channels."""
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def estimate_noise(image: np.ndarray) -> float:
    """The noise's standard deviation relative to the image's, from the median of the finest diagonal detail."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = np.diff(np.diff(gray, axis=0), axis=1) / 2
    return float(np.median(np.abs(detail)) / 0.6745 + p.NOISE_FLOOR) / max(float(gray.std()), 1) if detail.size else 1.0
