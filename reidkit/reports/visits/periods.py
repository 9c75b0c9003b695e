"""Clock times on a run's timeline, and the counts for each hour and day."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from reidkit.reports.timeline import Timeline
from reidkit.reports.visits.results import Period, Visit
from reidkit.store.rows import Source

HOUR_S, DAY_S = 3600, 86_400


class PeriodClock:
    """A time gets the UTC offset of the latest recording that started before it, which follows daylight saving."""

    def __init__(self, sources: Collection[Source], timeline: Timeline) -> None:
        self._origin_epoch = timeline.origin.timestamp() if timeline.origin else None
        starts = sorted((source.start for source in sources if source.start and source.path), key=datetime.timestamp)
        self._epochs = [start.timestamp() for start in starts]
        self._timezones = [start.tzinfo for start in starts] or [None]

    def to_clock_time(self, seconds: float) -> datetime | None:
        """Live cameras use this machine's time zone."""
        if self._origin_epoch is None:
            return None
        epoch = round(self._origin_epoch + seconds, 3)
        timezone = self._timezones[max(bisect_right(self._epochs, epoch) - 1, 0)]
        return datetime.fromtimestamp(epoch, timezone) if timezone else datetime.fromtimestamp(epoch).astimezone()

    def iterate_hours(self, start_s: float, end_s: float) -> Iterator[tuple[str, str]]:
        """Yield the labels of the hour and of the day for each hour that the interval touches."""
        while True:
            if time := self.to_clock_time(start_s):
                hour = time.replace(minute=0, second=0, microsecond=0)
                yield hour.isoformat(), hour.date().isoformat()
                elapsed_s = (time - hour).total_seconds()
            else:
                yield f"{int(start_s // HOUR_S)}:00:00", f"{int(start_s // DAY_S) * 24}:00:00"
                elapsed_s = start_s % HOUR_S
            if (start_s := start_s + HOUR_S - elapsed_s) >= end_s:
                return


def count_by_period(visits: Iterable[Visit], clock: PeriodClock) -> tuple[list[Period], list[Period]]:
    """Return the hours and the days. `visits` must be in order of start."""
    identities: tuple[dict[str, set[int]], ...] = defaultdict(set), defaultdict(set)
    arrivals: tuple[Counter[str], ...] = Counter(), Counter()
    for visit in visits:
        for hour_index, labels in enumerate(clock.iterate_hours(visit.start_s, visit.end_s)):
            for unit_index, label in enumerate(labels):
                identities[unit_index][label].add(visit.identity)
                arrivals[unit_index][label] += hour_index == 0
    hours, days = (
        [Period(label, len(present), counts[label]) for label, present in by_label.items()]
        for by_label, counts in zip(identities, arrivals, strict=True)
    )
    return hours, days
