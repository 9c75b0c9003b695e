"""A time axis for sightings: clock time if every source has a start time, and otherwise time per camera."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from reidkit.store.rows import Sighting, Source

_TICK_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400]
_MAX_TICKS = 8


def format_duration(seconds: float) -> str:
    """Format as 0:07, or as 1:02:07."""
    minutes, remainder = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{remainder:02}" if minutes >= 60 else f"{minutes}:{remainder:02}"


class Timeline:
    """Without start times, a camera's recordings are concatenated, and all cameras start at 0."""

    def __init__(self, sources: Iterable[Source]) -> None:
        readable = sorted((source for source in sources if source.status != "failed"), key=lambda source: source.name)
        starts = {source.name: source.start for source in readable if source.start}
        self.origin = min(starts.values(), key=datetime.timestamp) if 0 < len(starts) == len(readable) else None
        self._offsets, elapsed_s = dict[str, float](), defaultdict[str, float](float)
        for source in readable:
            clock_offset = starts[source.name].timestamp() - self.origin.timestamp() if self.origin else None
            self._offsets[source.name] = elapsed_s[source.camera] if clock_offset is None else clock_offset
            elapsed_s[source.camera] += source.duration
        self._end = max((self._offsets[source.name] + source.duration for source in readable), default=0)

    def get_offset(self, video: str) -> float:
        """Return the time on this axis at which the source `video` starts."""
        return self._offsets.get(video, 0)

    def get_span(self, sighting: Sighting) -> tuple[float, float]:
        offset = self.get_offset(sighting.video)
        return offset + sighting.start_s, offset + sighting.end_s

    def compute_visible_seconds(self, sightings: Sequence[Sighting]) -> float:
        """Return the length of the union of the time spans of `sightings`, in seconds."""
        has_clock = all(sighting.start_epoch for sighting in sightings)
        spans = [
            (sighting.start_epoch or 0, (sighting.start_epoch or 0) + sighting.end_s - sighting.start_s)
            if has_clock
            else self.get_span(sighting)
            for sighting in sightings
        ]
        total, covered_until = 0.0, float("-inf")
        for start, end in sorted(spans):
            total, covered_until = total + max(end - max(start, covered_until), 0), max(end, covered_until)
        return total

    def create_axis(self, sightings: Sequence[Sighting], whole: bool = True) -> "Axis":
        """Return an axis over all the footage, or only around `sightings`."""
        spans = [self.get_span(sighting) for sighting in sightings]
        first, last = min((start for start, _ in spans), default=0), max((end for _, end in spans), default=0)
        margin = max((last - first) * 0.03, 1)
        start, end = (0, max(self._end, last)) if whole or not spans else (max(first - margin, 0), last + margin)
        return Axis(self, start, max(end - start, 1))


class Axis:
    """Positions are in percent of the axis length."""

    def __init__(self, timeline: Timeline, start: float, seconds: float) -> None:
        self.timeline, self._start, self._seconds = timeline, start, seconds

    def get_extent(self, sighting: Sighting) -> tuple[float, float]:
        """Return the left edge and the width, clipped to the axis."""
        start, end = self.timeline.get_span(sighting)
        start, end = max(start, self._start), min(end, self._start + self._seconds)
        return self._to_percent(start - self._start), self._to_percent(max(end - start, 0))

    def list_ticks(self) -> list[tuple[float, str]]:
        days = 86_400 * int(self._seconds / 86_400 / _MAX_TICKS + 1)
        step, origin = (
            next((step for step in _TICK_STEPS_S if self._seconds / step <= _MAX_TICKS), days),
            self.timeline.origin,
        )
        since_midnight_s = (
            (origin - origin.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds() if origin else 0
        )
        first = -(since_midnight_s + self._start) % min(step, 86_400)
        time_format = "%H:%M:%S" if step < 60 else "%H:%M" if self._seconds < 86_400 else "%d %b %H:%M"

        def format_label(second: float) -> str:
            return (
                (origin + timedelta(seconds=round(second, 3))).strftime(time_format)
                if origin
                else format_duration(round(second))
            )

        seconds = [first + count * step for count in range(_MAX_TICKS + 1)]
        return [
            (self._to_percent(second), format_label(self._start + second))
            for second in seconds
            if second < self._seconds
        ]

    def _to_percent(self, seconds: float) -> float:
        return round(100 * seconds / self._seconds, 2)
