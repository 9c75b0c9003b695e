"""Properties that a user specifies for footage that does not declare them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from reidkit.errors import UsageError


@dataclass(frozen=True)
class VideoOverrides:
    fps: float | None = None
    """For files without timestamps, and for frame directories."""
    aspect: float | None = None
    """The frame's width over its height, for files that declare neither a pixel aspect ratio nor a rotation."""
    rotate: int = 0
    """Degrees clockwise, after any rotation that the file declares."""
    time_lapse: float | None = None
    """The rate at which frames were taken, in place of the timestamps, which give the rate at which they play."""

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "VideoOverrides":
        return cls(**{field.name: values[field.name] for field in fields(cls) if field.name in values})

    def __post_init__(self) -> None:
        for name, rate in (("fps", self.fps), ("time_lapse", self.time_lapse)):
            if rate is not None and not 1e-5 <= rate <= 1000:
                raise UsageError(f"{name}: the frame rate must be between 0.00001 and 1000, got {rate:g}")
        if self.aspect is not None:
            parse_aspect(self.aspect)
        parse_rotation(self.rotate)


def parse_aspect(value: str | float) -> float:
    """From `16:9`, `16/9`, `1920x1080` or a number."""
    try:
        width, height = (*map(float, re.split("[:/xX]", str(value), maxsplit=1)), 1)[:2]
        aspect = width / height
    except (ValueError, ZeroDivisionError):
        raise UsageError("give the aspect as width and height, like 16:9") from None
    if not 0.1 <= aspect <= 10:
        raise UsageError(f"the aspect must be between 1:10 and 10:1, got {aspect:g}:1")
    return aspect


def parse_rotation(value: str | int) -> int:
    if not re.fullmatch(r"[+-]?(0|90|180|270|360)", str(value).strip()):
        raise UsageError("the rotation must be 90, 180 or 270 degrees, clockwise")
    return int(value) % 360
