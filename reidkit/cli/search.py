from __future__ import annotations

import json
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import reidkit
from reidkit.cli import escape_control_characters, finding, options
from reidkit.cli.tables import print_table

if TYPE_CHECKING:
    from reidkit.runs.ranking import Ranking


@click.command("search")
@click.argument("runs", nargs=-1, required=True, type=options.PATH, metavar="RUN...")
@click.option("--gallery", type=options.PATH, metavar="DIR", help="Photos of the people to find.")
@click.option("--like", metavar="QUERY", help="A photo, a moment (door.mp4@0:12) or a track (door.mp4#3).")
@click.option("--describe", metavar="TEXT", help="Clothes and bags, as in 'red jacket, blue jeans, no backpack'.")
@options.point
@click.option(
    "--top", type=int, default=20, show_default=True, metavar="N", help="How many results to list, up to 1,000."
)
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print the results of --like or --describe as a JSON list. Each has video, track, identity, camera, start_s, "
    "end_s, score, chance and likely, among others.",
)
@click.option("--camera", multiple=True, metavar="NAME", help="Only this camera. Repeat for several.")
@click.option("--after", metavar="TIME", help="Only from this clock time on, or from so far into each video.")
@click.option("--before", metavar="TIME", help="Only up to this time.")
@click.option("--out", type=options.PATH, metavar="DIR", help="Directory for the results.  [default: runs/search-NAME]")
@click.option("--model", type=options.PATH, help="The embedder to search with.  [default: the first run's]")
@click.option("--detector", type=options.PATH, help="The detector for photos.  [default: the first run's]")
@click.option("--inspector", metavar="FILE|none", help="The crop inspector.  [default: the first run's]")
@options.device
@options.false_match_rate
def command(runs: tuple[Path, ...], **arguments: Any) -> None:
    """Find a gallery's people, or somebody by an example or a description, in earlier runs.

    Their video is not read again. The runs must keep everyone: see 'reidkit index' and 'match --keep-unknown'.

    Tracks that another embedder has stored are embedded again from their crops, once; the device auto moves that to a
    GPU after 1,000 crops. A recording that several runs hold is searched once, and different recordings with one name
    get their run's directory as a prefix.
    """
    arguments = options.get_explicit_options(arguments)
    is_ranked = bool(arguments.keys() & {"like", "describe"})
    if not is_ranked and arguments.keys() & {"point", "top", "as_json"}:
        raise click.UsageError("--point, --top and --json go with --like, and the last two with --describe")
    as_json = arguments.pop("as_json", False)
    outcome: Any = reidkit.search(runs, **arguments)
    for note in outcome.notes if "describe" in arguments else ():
        click.echo(escape_control_characters(note), err=as_json)
    if not is_ranked:
        finding.print_summary(outcome)
    elif as_json:
        click.echo(json.dumps([result.as_dict() for result in outcome.results]))
    else:
        _print_ranking(outcome, with_runs=len(runs) > 1)
        if "describe" in arguments and outcome.results:
            finding.print_line(f"To follow one of them, search with --like '{outcome.results[0].sighting.reference}'")


def _print_ranking(ranking: Ranking, with_runs: bool) -> None:
    from reidkit.reports.timeline import format_duration

    rows = []
    for index, result in enumerate(ranking.results):
        if index == ranking.likely:
            rows.append(["", "--- likely matches end here ---" if index else "--- no likely match ---", *[""] * 5])
        sighting = result.sighting
        track = f"{result.run}: " * with_runs + sighting.reference
        span = f"{format_duration(sighting.start_s)} to {format_duration(sighting.end_s)}"
        if sighting.start_epoch:
            span += f" ({datetime.fromtimestamp(sighting.start_epoch):%Y-%m-%d %H:%M:%S})"
        name = f"{sighting.person}{' (confirmed)' * sighting.confirmed}" if sighting.status == "named" else ""
        cells = index + 1, track, sighting.camera, span, sighting.identity or "", f"{result.score:.2f}", name
        rows.append(list(map(escape_control_characters, cells)))
    if rows:
        print_table(["", "Track", "Camera", "When", "Identity", "Score", "Name"], rows)
    if ranking.likely == len(ranking.results):
        click.echo("All of these are likely matches; --top shows more" if rows else "No track is within these limits")
    if ranking.report:
        finding.print_line(f"With crops: {ranking.report}")
