"""Mannequins and posters: every model takes them for people, and they differ only in never changing."""

import cv2
import numpy as np

from reidkit.media.photo import from_jpeg
from reidkit.tracking import parameters as p
from reidkit.tracking.boxes import compute_centers, compute_sizes
from reidkit.tracking.track import Track

MAX_BOX_JITTER = 3
"""In pixels of a 32x64 crop."""


def is_static_object(track: Track) -> bool:
    """A track that includes an arrival or a departure is a person, however long it is stationary."""
    if track.end - track.start < p.STATIC_MIN_DURATION_S or len(track.crops) < 2:
        return False
    boxes = track.path[:, 2:]
    if np.ptp(compute_centers(boxes), axis=0).max() > p.STATIC_RADIUS * np.median(compute_sizes(boxes)[:, 1]):
        return False
    first, *others = (cv2.resize(from_jpeg(crop.jpeg), (32, 64), interpolation=cv2.INTER_AREA) for crop in track.crops)
    template = first[MAX_BOX_JITTER:-MAX_BOX_JITTER, MAX_BOX_JITTER:-MAX_BOX_JITTER]
    correlations = (cv2.matchTemplate(other, template, cv2.TM_CCOEFF_NORMED).max() for other in others)
    return all(correlation >= p.STATIC_MIN_CORRELATION for correlation in correlations)
