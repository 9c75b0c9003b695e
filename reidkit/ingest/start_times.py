"""Converting the local start times of recordings to instants."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from reidkit.errors import UsageError
from reidkit.store.rows import Source

log = logging.getLogger(__name__)

MAX_TIMESTAMP_ERROR_S = 900.0
"""A file's own timestamp selects one pass of a repeated hour only if it lies this close to the recording."""
MAX_GAP_S = 5.0
"""Recordings of one camera are consecutive if they overlap or are apart by at most this."""


def parse_timezone(name: str | None) -> tzinfo | None:
    """An IANA zone in any letter case. None stands for the machine's zone."""
    if name is None:
        return None
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name.strip())
    for key in available_timezones():
        if key.lower() == name.strip().lower():
            return ZoneInfo(key)
    raise UsageError(f"unknown time zone {name!r}; give an IANA name such as Europe/Berlin or UTC")


def list_instants(local_time: datetime, zone: tzinfo | None) -> list[datetime]:
    """The instants at which a clock in `zone` shows `local_time`, with fixed offsets. A repeated hour has two."""
    if local_time.tzinfo:
        return [local_time]
    earlier, later = (local_time.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    instants = (datetime.fromtimestamp(epoch, zone) for epoch in ([earlier, later] if earlier < later else [earlier]))
    aware_instants = (instant if zone else instant.astimezone() for instant in instants)
    return [instant.replace(tzinfo=timezone(instant.utcoffset()), fold=0) for instant in aware_instants]  # type: ignore[arg-type]


@dataclass(eq=False)
class _AmbiguousStart:
    source: Source
    instants: list[datetime]
    modified_epoch: float


def localize_start_times(sources: Sequence[Source], zones: dict[str, tzinfo | None]) -> None:
    """Give an offset to the naive `start` of each source that has an entry in `zones`, which is keyed by name.

    In the repeated hour at the end of daylight saving time, the file's creation tag or modification time decides, and
    otherwise the other recordings of its camera do.
    """
    pending: dict[str, list[_AmbiguousStart]] = {}
    for source in sources:
        if source.start and source.name in zones:
            instants = list_instants(source.start, zones[source.name])
            if len(instants) == 1:
                source.start = instants[0]
            elif instant := _select_by_timestamps(entry := _AmbiguousStart(source, instants, _get_mtime(source))):
                source.start = instant
            else:
                pending.setdefault(source.camera, []).append(entry)
    for camera, entries in pending.items():
        resolved = [source for source in sources if source.camera == camera and source.start and source.start.tzinfo]
        _select_by_sequence(entries, resolved)


def _get_mtime(source: Source) -> float:
    with suppress(OSError):
        return source.path.stat().st_mtime if source.path else 0
    return 0


def _select_by_timestamps(entry: _AmbiguousStart) -> datetime | None:
    """Devices write the creation tag at the start or at the end of a recording."""
    tag, duration = entry.source.tagged_start, entry.source.duration
    anchors = [(tag.timestamp(), 0.0), (tag.timestamp(), duration)] if tag and tag.tzinfo else []
    for epoch, offset_s in [*anchors, (entry.modified_epoch, duration)]:
        for instant in entry.instants:
            if abs(instant.timestamp() + offset_s - epoch) <= MAX_TIMESTAMP_ERROR_S:
                return instant
    return None


def _select_by_sequence(entries: list[_AmbiguousStart], resolved: Iterable[Source]) -> None:
    """One camera's recordings do not overlap, and mostly follow each other without a gap."""
    spans = [(start := source.start.timestamp(), start + source.duration) for source in resolved if source.start]

    def list_free_instants(entry: _AmbiguousStart) -> list[datetime]:
        return [
            instant
            for instant in entry.instants
            if all(
                min(end, instant.timestamp() + entry.source.duration) - max(start, instant.timestamp()) <= MAX_GAP_S
                for start, end in spans
            )
        ]

    def is_adjacent(instant: datetime, duration: float) -> bool:
        epoch = instant.timestamp()
        return any(min(abs(epoch - end), abs(epoch + duration - start)) <= MAX_GAP_S for start, end in spans)

    entries = sorted(entries, key=lambda entry: (entry.modified_epoch, entry.source.name))
    while entries:
        free_instants = {entry: list_free_instants(entry) for entry in entries}
        choices = [
            (entry, instant)
            for entry, instants in free_instants.items()
            for instant in instants
            if len(instants) == 1 or is_adjacent(instant, entry.source.duration)
        ]
        entry, instant = min(choices, key=lambda choice: choice[1], default=(entries[0], entries[0].instants[0]))
        if not choices:
            log.warning("%s: its start time occurs twice that night; %s is assumed", entry.source.name, instant)
        entries.remove(entry)
        entry.source.start = instant
        spans.append((instant.timestamp(), instant.timestamp() + entry.source.duration))
