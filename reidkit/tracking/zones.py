"""Ignore zones: parts of a frame in which people are not tracked."""

import re
from collections.abc import Sequence

import cv2
import numpy as np

from reidkit.errors import UsageError

MAX_CORNERS = 100
Zone = tuple[tuple[float, float], ...]
"""Corners (x, y), as fractions of the frame's width and height."""
Zones = str | Sequence[str | Sequence[Sequence[float]]]
"""The forms that `parse_zones` accepts."""


def parse_zone(value: str | Sequence[Sequence[float]]) -> Zone:
    """From corners, or from text such as `0,0,1,0.2`. Two corners define a rectangle."""
    try:
        if isinstance(value, str):
            numbers = re.findall(r"[^\s,;()\[\]]+", value)
            corners = [(float(x), float(y)) for x, y in zip(numbers[::2], numbers[1::2], strict=True)]
        else:
            corners = [(float(x), float(y)) for x, y in value]
    except (ValueError, TypeError):
        raise UsageError("a zone is a list of corners, each an x and a y, as in 0,0,1,0.2") from None
    if invalid := [number for corner in corners for number in corner if not 0 <= number <= 1]:
        raise UsageError(
            f"a zone's corners are fractions of the frame's width and height, from 0 to 1, and not pixels; "
            f"got {invalid[0]:g}"
        )
    if len({x for x, _ in corners}) < 2 or len({y for _, y in corners}) < 2 or len(corners) > MAX_CORNERS:
        raise UsageError(f"a zone is two opposite corners of a rectangle, or up to {MAX_CORNERS} corners of a polygon")
    if len(corners) > 2:
        return tuple(corners)
    (left, top), (right, bottom) = corners
    return (left, top), (right, top), (right, bottom), (left, bottom)


def parse_zones(values: Zones) -> tuple[Zone, ...]:
    return tuple(map(parse_zone, [values] if isinstance(values, str) else values))


def is_in_zone(x: float, y: float, zones: Sequence[Zone]) -> bool:
    """Whether a point, in fractions of the frame's width and height, is inside any of `zones`."""
    point = min(max(x, 0), 1), min(max(y, 0), 1)
    return any(cv2.pointPolygonTest(np.array(zone, np.float32), point, False) >= 0 for zone in zones)
