"""What the commands that find people share: choosing between files and cameras, and the closing summary."""

from __future__ import annotations

import errno
import json
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from reidkit.cli import escape_control_characters
from reidkit.cli.tables import print_table

if TYPE_CHECKING:
    from reidkit.reports.run import Run
    from reidkit.store.rows import Sighting

FILE_OPTIONS = ["save_tracks", "save_video", "start_time", "timezone", "fps", "aspect", "ray"]
FILE_OPTIONS += ["time_lapse", "camera", "skim", "prune", "reset", "tracks"]
CAMERA_OPTIONS = ["metrics", "keep_days", "clips"]
MAX_TABLE_ROWS = 20
MAX_LISTED_NAMES = 10


def are_live_sources(sources: tuple[str, ...], arguments: dict[str, Any]) -> bool:
    """Also refuses `arguments` that are for the other kind of source."""
    from reidkit.media.sources import is_live

    has_cameras = "config" in arguments or any(map(is_live, sources))
    if invalid_names := [name for name in (FILE_OPTIONS if has_cameras else CAMERA_OPTIONS) if name in arguments]:
        option = f"--{invalid_names[0].replace('_', '-')}"
        raise click.UsageError(f"{option} is for {'files' if has_cameras else 'cameras'} only")
    return has_cameras


def print_event(event: dict[str, Any]) -> None:
    """Unbuffered, so that a stalled reader cannot keep the process from exiting."""
    try:
        os.write(sys.stdout.fileno(), json.dumps(event).encode() + b"\n")
    except OSError as error:
        if error.errno != errno.ENOSPC:  # A full disk must not stop the cameras.
            raise


def print_line(text: str) -> None:
    click.echo(escape_control_characters(text))


def print_stop_summary(run: Run) -> None:
    logging.getLogger(__name__).info("Stopped. Report: %s", run.report)


def print_summary(run: Run, list_identities: bool = False) -> None:
    """Print who was seen, and exit with status 1 if any input failed."""
    if run.identities:
        print_line(f"Crops of everyone are kept in {run.folder}; delete it, or see 'reidkit erase --help'.")
    _print_people(run)
    if list_identities or run.identities:
        _print_identities(run, list_identities)
    for camera, warnings in run.obstacles.items():
        for warning in warnings:
            print_line(f"On {camera}, {warning}")
    if run.keyframe_s:
        print_line(f"Skimmed: keyframes were up to {run.keyframe_s:.1f} s apart; a shorter visit may have been missed")
    print_line(f"Report: {run.report}")
    if run.failures:
        message = f"error: {len(run.failures):,} file(s) or sink(s) could not be used; see above, and the report"
        click.echo(message, err=True)
        sys.exit(1)


def _print_people(run: Run) -> None:
    from reidkit.reports.journeys import Journey
    from reidkit.reports.timeline import Timeline, format_duration

    sightings_by_person, timeline = defaultdict(list), Timeline(run.sources.values())
    for sighting in run.sightings:
        sightings_by_person[sighting.person].append(sighting)
    rows = []
    for person, sightings in sorted(sightings_by_person.items(), key=lambda item: -len(item[1]))[:MAX_TABLE_ROWS]:
        journey = Journey.from_sightings(sightings, timeline)
        best_score = f"{max(sighting.score for sighting in sightings):.2f}"
        duration, location = format_duration(round(journey.seconds)), _format_location(run, journey.sightings[0])
        rows.append((person, len(sightings), duration, best_score, location))
    _print_rows(["Person", "Sightings", "In view", "Best score", "First seen"], rows, len(sightings_by_person))
    if absent := [person for person in run.people if person not in sightings_by_person]:
        names = ", ".join(absent) if len(absent) <= MAX_LISTED_NAMES else f"{len(absent):,} people"
        print_line(f"Not seen{', or not recognised for the reasons below' * bool(run.obstacles)}: {names}")
    if run.unsure:
        print_line(f"Unsure: {len(run.unsure):,} track(s), shown in the report")


def _print_identities(run: Run, with_table: bool) -> None:
    from reidkit.reports.pages import format_count
    from reidkit.reports.timeline import format_duration

    track_count = sum(len(journey.sightings) for journey in run.identities)
    people = format_count(len(run.identities), "person", "different people")
    print_line(f"{people} came through, in {format_count(track_count, 'track')}")
    if not with_table:
        return
    longest_journeys = sorted(run.identities, key=lambda journey: -journey.seconds)[:MAX_TABLE_ROWS]
    rows = [
        (
            journey.identity,
            journey.person or "",
            len(journey.sightings),
            ", ".join(list(journey.cameras)[:4]),
            format_duration(round(journey.seconds)),
            _format_location(run, journey.sightings[0]),
        )
        for journey in sorted(longest_journeys, key=lambda journey: journey.identity or 0)
    ]
    _print_rows(["Identity", "Name", "Tracks", "Cameras", "In view", "First seen"], rows, len(run.identities))


def _print_rows(headings: list[str], rows: Sequence[Sequence[object]], total_count: int) -> None:
    if rows:
        print_table(headings, [[*map(escape_control_characters, row)] for row in rows])
    if total_count > len(rows):
        print_line(f"and {total_count - len(rows):,} more people")


def _format_location(run: Run, sighting: Sighting) -> str:
    from reidkit.reports.timeline import format_duration

    clock_time = run.sources[sighting.video].to_clock_time(sighting.start_s)
    time = f"{clock_time:%Y-%m-%d %H:%M:%S %Z}".strip() if clock_time else format_duration(sighting.start_s)
    return f"{sighting.video} at {time}"
