"""Recognizes a frame that needs `--split` or `--fisheye`."""

import numpy as np

from reidkit.media.frame import Frame

ANALYSIS_WIDTH = 480
MAX_GRID_SIDE = 4
MIN_SEAM_STEP, MIN_SEAM_RATIO = 12, 3
"""The median step across a seam in gray levels, and its ratio to the steps across the lines beside it."""
MAX_MASK_LEVEL = 32
"""The gray level of the unexposed area around a fisheye's image circle."""


def suggest_views(frame: Frame) -> str:
    """A warning that names the option, or an empty string."""
    gray = frame.to_gray(min(frame.width, ANALYSIS_WIDTH)).astype(np.int16)
    if min(gray.shape) < 64:
        return ""
    if _has_image_circle(gray):
        return "looks like a fisheye image; if the camera points down from the ceiling, use --fisheye"
    columns, rows = _count_cells(gray.T), _count_cells(gray)
    if columns * rows > 1:
        return f"looks like {columns * rows} cameras in one frame; if so, use --split {columns}x{rows}"
    return ""


def _has_image_circle(gray: np.ndarray) -> bool:
    """Whether the frame is dark outside its inscribed circle, and mostly exposed just inside it."""
    samples = gray[::4, ::4]
    rows, columns = (np.arange(side) - (side - 1) / 2 for side in samples.shape)
    radii = np.hypot(rows[:, None], columns) / (min(samples.shape) / 2)
    is_dark = samples <= MAX_MASK_LEVEL
    return bool(is_dark[radii > 1.1].mean() > 0.95 and is_dark[(radii > 0.7) & (radii < 0.85)].mean() < 0.2)


def _count_cells(gray: np.ndarray) -> int:
    """The largest number of equal horizontal bands with a seam between each two."""
    for count in range(MAX_GRID_SIDE, 1, -1):
        if all(_is_seam(gray, round(len(gray) * index / count)) for index in range(1, count)):
            return count
    return 1


def _is_seam(gray: np.ndarray, row: int) -> bool:
    """Whether the two sides of `row` differ much more than parallel lines do, in both halves of its length."""
    first_rows = np.array([row - 2, row - 10, row - 6, row + 2, row + 6])
    for steps in np.array_split(np.abs(gray[first_rows + 3] - gray[first_rows]), 2, axis=1):
        seam_step, *other_steps = np.median(steps, axis=1).tolist()
        if seam_step < max(MIN_SEAM_STEP, MIN_SEAM_RATIO * sum(other_steps) / len(other_steps)):
            return False
    return True
