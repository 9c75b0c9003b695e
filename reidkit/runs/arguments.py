"""The forms in which several public functions take their arguments."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from reidkit.errors import UsageError
from reidkit.media.clock import parse_start_time, parse_time

Paths = str | Path | Sequence[str | Path]
Texts = str | Sequence[str]
Time = str | float | datetime | None


def to_list(value: Paths | None) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, str | Path) else list(value)


def to_path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def parse_seconds(text: str) -> float | None:
    """From `12`, `12.5`, `0:12` or `1:02:03`; None for anything else."""
    if not re.fullmatch(r"(\d{1,9}:){0,2}\d{1,9}(\.\d+)?s?", text := text.strip()):
        return None
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.removesuffix("s").split(":"))))


def parse_time_limit(value: Time) -> datetime | float | None:
    """A clock time, or seconds into each recording."""
    if not isinstance(value, str):
        return value
    try:
        if (seconds := parse_seconds(value)) is not None or not value.strip():
            return seconds
        return parse_start_time(parse_time(value).isoformat(), Path())
    except (ValueError, UsageError):
        raise UsageError(
            f"cannot read the time {value!r}; give one like '2025-03-01 14:30', or 0:12 into each video"
        ) from None


def parse_point(value: str | Sequence[float] | None) -> tuple[float, float] | None:
    if value is None:
        return None
    try:
        x, y = map(float, re.findall(r"[^\s,;x()]+", value) if isinstance(value, str) else value)
    except ValueError:
        raise UsageError("give the point in pixels from the top left, as X,Y") from None
    return x, y
