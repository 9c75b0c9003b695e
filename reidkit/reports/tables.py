"""A run's CSV files."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from reidkit.reports.journeys import Journey
from reidkit.store.rows import Review, Sighting, Source

# Some spreadsheets also start a new cell at a semicolon or a tab.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")

SourcesByName = Mapping[str, Source]
Table = Iterator[Sequence[object]]
"""The header, and then the rows."""


def escape_cell(text: str | None) -> str:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    return _FORMULA.sub(r"\1'", text or "")


def to_csv(table: Table) -> bytes:
    csv.writer(text := io.StringIO()).writerows(table)
    content = text.getvalue()
    # Excel misreads accents without a byte-order mark, and many scripts fail on one, so it is written only if needed.
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace")


def build_sightings_table(sightings: Iterable[Sighting], sources: SourcesByName, reviews: Iterable[Review]) -> Table:
    confirmed = {review.track_id: review.time for review in reviews if review.verdict == "confirmed"}
    yield [
        "person",
        "video",
        "track",
        "start_s",
        "end_s",
        "score",
        "chance",
        "start_time",
        "end_time",
        "camera",
        "review",
        "review_time",
    ]
    for sighting in sightings:
        review = ("confirmed", _format_epoch(confirmed[sighting.id])) if sighting.id in confirmed else ("", "")
        cells = escape_cell(sighting.person), escape_cell(sighting.video), sighting.track, *_format_seconds(sighting)
        yield (
            *cells,
            *_format_scores(sighting),
            *_format_clock_times(sighting, sources),
            escape_cell(sighting.camera),
            *review,
        )


def build_tracks_table(tracks: Iterable[Sighting], sources: SourcesByName, reviews: Iterable[Review]) -> Table:
    verdicts = defaultdict(list)
    for review in reviews:
        verdicts[review.track_id].append(f"{review.verdict}: {review.person}")
    yield [
        "video",
        "track",
        "identity",
        "start_s",
        "end_s",
        "camera",
        "start_time",
        "end_time",
        "status",
        "person",
        "review",
    ]
    for sighting in tracks:
        cells = (
            escape_cell(sighting.video),
            sighting.track,
            sighting.identity,
            *_format_seconds(sighting),
            escape_cell(sighting.camera),
        )
        person = sighting.person if sighting.status == "named" else None
        yield (
            *cells,
            *_format_clock_times(sighting, sources),
            sighting.status,
            escape_cell(person),
            escape_cell(" | ".join(verdicts.get(sighting.id, ()))),
        )


def build_identities_table(
    journeys: Iterable[Journey], sources: SourcesByName, confidences: Mapping[int, float]
) -> Table:
    yield [
        "identity",
        "person",
        "tracks",
        "cameras",
        "seconds_in_view",
        "first_video",
        "first_track",
        "first_s",
        "start_time",
        "end_time",
        "confidence",
    ]
    for journey in journeys:
        first, last = journey.sightings[0], journey.last
        counts = len(journey.sightings), escape_cell(" | ".join(journey.cameras)), f"{journey.seconds:.1f}"
        start = escape_cell(first.video), first.track, f"{first.start_s:.3f}", _format_clock_times(first, sources)[0]
        confidence = confidences.get(journey.identity or 0)
        end = _format_clock_times(last, sources)[1], "" if confidence is None else f"{confidence:.3f}"
        yield journey.identity, escape_cell(journey.person), *counts, *start, *end


def build_reviews_table(reviews: Iterable[Review], tracks: Mapping[int, Sighting]) -> Table:
    yield ["video", "track", "start_s", "end_s", "review", "person", "review_time"]
    for review in reviews:
        sighting = tracks[review.track_id]
        yield (
            escape_cell(sighting.video),
            sighting.track,
            *_format_seconds(sighting),
            review.verdict,
            escape_cell(review.person),
            _format_epoch(review.time),
        )


def _format_seconds(sighting: Sighting) -> tuple[str, str]:
    return f"{sighting.start_s:.3f}", f"{sighting.end_s:.3f}"


def _format_scores(sighting: Sighting) -> tuple[str, str]:
    """Empty for a name that only a review has given."""
    return (f"{sighting.score:.3f}", f"{sighting.chance:.2g}") if sighting.score else ("", "")


def _format_clock_times(sighting: Sighting, sources: SourcesByName) -> list[str]:
    times = map(sources[sighting.video].to_clock_time, (sighting.start_s, sighting.end_s))
    return [time.isoformat(" ", "milliseconds") if time else "" for time in times]


def _format_epoch(epoch: float) -> str:
    return datetime.fromtimestamp(epoch).astimezone().isoformat(" ", "seconds")
