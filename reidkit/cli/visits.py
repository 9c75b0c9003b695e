from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

import reidkit
from reidkit.cli import options
from reidkit.cli.finding import print_line
from reidkit.cli.tables import print_table

if TYPE_CHECKING:
    from reidkit.reports.visits.results import VisitSummary

MAX_PRINTED_HOURS = 24


@click.command("visits")
@options.run
@click.option(
    "--zone",
    "zones",
    multiple=True,
    metavar="[CAMERA:]NAME=CORNERS",
    help="Measure the time spent here, as in till=0.5,0.4,1,1. Repeat for several.  [default: the stored zones]",
)
@click.option("--no-zones", is_flag=True, help="Remove the zones that --zone has stored.")
@click.option("--gap", type=float, metavar="SECONDS", help="A longer absence ends a visit.  [default: stored, or 300]")
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print a JSON object with visitors, returning_visitors, min_visitors, uncertain_identities, "
    "unassigned_tracks, median_stay_s, peak_occupancy, gap_s, warnings, hours, days, zones, moves and visits. A visit "
    "has the columns of visits.csv, with number for visit, is_truncated for truncated, and zones, which maps each name "
    "to seconds. Each hour and day that is not empty has the visitors who were present, and the visits that started.",
)
def command(run: Path, zones: tuple[str, ...], no_zones: bool, gap: float | None, as_json: bool) -> None:
    """Count visitors, their stays and returns, and their time in zones.

    The run must keep everyone: see 'reidkit index' and 'match --keep-unknown'. Corners are fractions of the frame,
    from 0,0 at the top left to 1,1. Two corners make a rectangle, and more a polygon. CAMERA is a camera or one
    of its recordings; without it, a zone applies to every camera. --zone replaces the stored zones.
    """
    if zones and no_zones:
        raise click.UsageError("give either --zone or --no-zones")
    summary = reidkit.count_visits(run, zones=zones if zones or no_zones else None, gap_s=gap)
    if as_json:
        click.echo(json.dumps(summary.as_dict()))
    else:
        _print_summary(summary)


def _print_summary(summary: VisitSummary) -> None:
    from reidkit.reports.pages import format_count
    from reidkit.reports.timeline import format_duration
    from reidkit.reports.visits.counting import describe_certainty

    print_line(
        f"{format_count(summary.visitors, 'visitor')}, {format_count(len(summary.visits), 'visit')}, "
        f"{summary.returning_visitors:,} came back; median stay {format_duration(round(summary.median_stay_s))}, "
        f"at most {summary.peak_occupancy:,} at once"
    )
    unit, periods = ("Hour", summary.hours) if len(summary.hours) <= MAX_PRINTED_HOURS else ("Day", summary.days)
    zone_rows = [
        (zone.name, zone.visitors, format_duration(round(zone.median_s)), format_duration(round(zone.seconds)))
        for zone in summary.zones
    ]
    for headings, rows in (
        ([unit, "Visitors", "Visits"], periods),
        (["Zone", "Visitors", "Median", "Total"], zone_rows),
        (["From", "To", "Moves"], summary.moves),
    ):
        if rows:
            click.echo()
            print_table(headings, rows)
    click.echo()
    for sentence in describe_certainty(summary):
        print_line(sentence)
    print_line(f"Report: {summary.report}" if summary.report else "The run is read-only, so no file was written")
