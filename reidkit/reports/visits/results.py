"""Visits and their totals, as plain data."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from reidkit.reports.visits.intervals import compute_max_overlap
from reidkit.reports.visits.options import VisitOptions

MIN_CONFIDENCE = 0.8
"""An identity with a lower confidence is reported as uncertain."""


@dataclass(frozen=True)
class Visit:
    """An identity's tracks, on any cameras, up to an absence longer than the gap."""

    identity: int
    number: int
    """1 for the identity's first visit, 2 for its first return, and so on."""
    person: str | None
    start_s: float
    end_s: float
    """Seconds from the start of the run's footage."""
    start_time: datetime | None
    end_time: datetime | None
    seconds_in_view: float
    cameras: list[str]
    zones: dict[str, float]
    """The seconds spent in each zone."""
    route: list[str]
    """The zones in order of entry."""
    is_truncated: bool
    """Whether the visitor was in view at the start or the end of the footage, so that the stay may be longer."""
    confidence: float | None
    """The identity's confidence, if the linker gave one."""

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    def as_dict(self) -> dict[str, Any]:
        """For JSON, with clock times in ISO 8601."""
        return vars(self) | {
            "start_time": self.start_time and self.start_time.isoformat(timespec="milliseconds"),
            "end_time": self.end_time and self.end_time.isoformat(timespec="milliseconds"),
            "duration_s": round(self.duration_s, 3),
        }


class Period(NamedTuple):
    """An hour or a day."""

    start: str
    """In ISO 8601, or as H:MM:SS from the start of footage that has no clock time."""
    visitors: int
    """The identities that were present during it."""
    visits: int
    """The visits that started in it."""


class ZoneTotal(NamedTuple):
    name: str
    visitors: int
    visits: int
    seconds: float
    median_s: float
    """Over the visits that entered the zone."""


class Move(NamedTuple):
    from_zone: str
    to_zone: str
    moves: int


@dataclass(frozen=True)
class VisitSummary:
    visits: list[Visit]
    """In order of start."""
    hours: list[Period]
    days: list[Period]
    """Periods in which nobody was present are omitted."""
    min_visitors: int
    """The most identities that one camera showed at once: a lower bound that does not depend on linking."""
    unassigned_tracks: int
    """The number of tracks without an identity, which are not counted."""
    warnings: list[str]
    options: VisitOptions
    heat_maps: dict[str, np.ndarray] = field(repr=False, compare=False)
    """By camera, the seconds that visitors stood in each cell of a grid over the frame."""
    report: Path | None = None
    """The path of visits.html, if it was written."""

    @property
    def visitors(self) -> int:
        return len({visit.identity for visit in self.visits})

    @property
    def returning_visitors(self) -> int:
        return sum(visit.number == 2 for visit in self.visits)

    @property
    def uncertain_identities(self) -> list[int]:
        return sorted(
            {
                visit.identity
                for visit in self.visits
                if visit.confidence is not None and visit.confidence < MIN_CONFIDENCE
            }
        )

    @property
    def median_stay_s(self) -> float:
        return round(median([visit.duration_s for visit in self.visits] or [0.0]), 3)

    @property
    def peak_occupancy(self) -> int:
        return compute_max_overlap((visit.start_s, visit.end_s) for visit in self.visits)

    @property
    def zones(self) -> list[ZoneTotal]:
        totals = []
        for name in self.options.zone_names:
            visits = [visit for visit in self.visits if visit.zones[name]]
            seconds, visitor_count = [visit.zones[name] for visit in visits], len({visit.identity for visit in visits})
            totals.append(
                ZoneTotal(name, visitor_count, len(visits), round(sum(seconds), 1), round(median(seconds or [0.0]), 1))
            )
        return totals

    @property
    def moves(self) -> list[Move]:
        """Most frequent first."""
        counts = Counter(pair for visit in self.visits for pair in pairwise(visit.route))
        return [Move(*pair, count) for pair, count in counts.most_common()]

    def as_dict(self) -> dict[str, Any]:
        """The object that `reidkit visits --json` prints."""
        return {
            "visitors": self.visitors,
            "returning_visitors": self.returning_visitors,
            "min_visitors": self.min_visitors,
            "uncertain_identities": self.uncertain_identities,
            "unassigned_tracks": self.unassigned_tracks,
            "median_stay_s": self.median_stay_s,
            "peak_occupancy": self.peak_occupancy,
            "gap_s": self.options.gap_s,
            "warnings": self.warnings,
            "hours": [period._asdict() for period in self.hours],
            "days": [period._asdict() for period in self.days],
            "zones": [total._asdict() for total in self.zones],
            "moves": [move._asdict() for move in self.moves],
            "visits": [visit.as_dict() for visit in self.visits],
        }
