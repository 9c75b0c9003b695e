"""Time in a recording: seconds from its first frame, and the clock time at which that frame was captured."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath

from reidkit.errors import UsageError

RESTART_S = 1.0
"""A larger backward step is a restart of the timestamps; a smaller one is jitter."""
LEAP_S = 20 * 86_400.0
"""A larger forward step is a corrupt timestamp, and not a pause in the recording."""
MAX_WILDCARDS = 4
"""Each one multiplies the worst-case time of matching a path."""

_FIELD_REGEXES = {
    "Y": r"\d{4}",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
    "b": r"[A-Za-z]{3}",
    "f": r"\d{1,6}",
    "p": "[AaPp][Mm]",
}


class Clock:
    """Converts timestamps, which may be missing or restart, to strictly increasing seconds from 0."""

    def __init__(self, step: float) -> None:
        self.step, self.leaps = step, 0
        self._previous_time: float | None = None
        self._offset: float | None = None

    def __call__(self, timestamp: float | None) -> float:
        previous_time = self._previous_time
        time = 0.0 if previous_time is None else previous_time + self.step
        if timestamp is not None:
            if previous_time is None or self._offset is None or timestamp + self._offset < previous_time - RESTART_S:
                self._offset = time - timestamp
            elif timestamp + self._offset > previous_time + LEAP_S:
                self._offset, self.leaps = time - timestamp, self.leaps + 1
            else:
                time = max(timestamp + self._offset, previous_time + 0.001)
        self._previous_time = time
        return round(time, 6)


def parse_time(text: str) -> datetime:
    """An ISO 8601 date and time, including the forms that Python 3.10's `fromisoformat` rejects."""
    text = re.sub(r"(:\d\d(?:\.\d+)?[+-]\d\d)(\d\d)$", r"\1:\2", text.strip())
    return datetime.fromisoformat(re.sub("Z$", "+00:00", text))


def parse_tagged_start(tags: Mapping[str, str]) -> datetime | None:
    """The start time in a file's `tags`. Devices without a clock write 1904 or 1970, which is ignored."""
    for key in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(ValueError):
            if 1990 <= (start := parse_time(tags.get(key, ""))).year < 3000:
                return start
    return None


def parse_start_time(text: str, path: PurePath) -> datetime | None:
    """`text` is a date and time, or a strptime pattern to find in `path`. Its `*` matches within one path component."""
    try:
        if "%" not in text:
            return _check_year(parse_time(text))
        if "%d" not in text or "%y" not in text.lower():
            raise ValueError("the pattern has no date")
    except ValueError:
        raise UsageError(
            f"cannot read the start time {text!r}; give one after 1970, like '2025-03-01 14:30:00', "
            "or a pattern that finds the date and time in file names, like '%Y%m%d_%H%M%S'"
        ) from None
    parts = re.split(r"\*+", text.strip("*"))
    if len(parts) - 1 > MAX_WILDCARDS:
        raise UsageError(f"the start time pattern may hold {MAX_WILDCARDS} wildcards, got {len(parts) - 1}")
    path_text = path.as_posix()
    matches = re.finditer(_build_regex(parts), path_text)
    # A match in the file name takes precedence over one in a directory name, and then the first one does.
    for match in sorted(matches, key=lambda match: path_text.count("/", match.start())):
        with suppress(ValueError, re.error):
            return _check_year(datetime.strptime("|".join(match.groups()), "|".join(parts)))
    return None


def _build_regex(parts: list[str]) -> str:
    """A lookahead with a group for each of `parts`. No wildcard ends inside a number that a field reads."""
    groups = [
        "(" + re.sub("%(.)", lambda field: _FIELD_REGEXES.get(field[1], r"\d\d"), re.escape(part)) + ")"
        for part in parts
    ]
    wildcards = [r"(?:[^/]*?[^/\d])??" if part.startswith("%") else "[^/]*?" for part in parts[1:]]
    return rf"(?<!\d)(?={groups[0]}{''.join(map(str.__add__, wildcards, groups[1:]))})"


def _check_year(start: datetime) -> datetime:
    if not 1971 <= start.year < 3000:
        raise ValueError(f"the year must be between 1971 and 2999, got {start.year}")
    return start
