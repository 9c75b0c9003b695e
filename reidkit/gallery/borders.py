"""Uniform borders around photos, such as frames, letterboxing and padding to a square."""

import numpy as np

MAX_EDGE_DEVIATION, MAX_LINE_DEVIATION = 1.0, 6.0
"""Mean deviations from the border's color in gray levels: of its outermost line, and of lines with JPEG ringing."""
MIN_BORDER_FRACTION = 0.02
MIN_CONTENT_WIDTH = 16
MIN_CONTENT_ASPECT = 1.0
"""Wider content is a scene, in which the detector finds the person with or without a border."""


def find_content_box(image: np.ndarray) -> tuple[int, int, int, int] | None:
    """The left, top, right and bottom of what is inside the borders of an RGB `image`. None without a border."""
    columns = image.swapaxes(0, 1)
    left, top, right, bottom = (_measure_border(lines) for lines in (columns, image, columns[::-1], image[::-1]))
    width, height = len(columns) - left - right, len(image) - top - bottom
    if not (left or top or right or bottom) or width < MIN_CONTENT_WIDTH or height < MIN_CONTENT_ASPECT * width:
        return None
    return left, top, left + width, top + height


def _measure_border(lines: np.ndarray) -> int:
    """How many leading `lines` have one uniform color."""
    lines = lines[:, :: lines.shape[1] // 256 + 1]
    color = lines[0].mean(axis=0, dtype=np.float32)
    if np.abs(lines[0] - color).mean() > MAX_EDGE_DEVIATION:
        return 0
    width = int((np.abs(lines - color).mean(axis=(1, 2)) > MAX_LINE_DEVIATION).argmax())
    return width if width >= max(MIN_BORDER_FRACTION * len(lines), 2) else 0
