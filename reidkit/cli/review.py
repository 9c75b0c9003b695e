from pathlib import Path
from typing import Any

import click

import reidkit
from reidkit.cli import escape_control_characters, options


@click.command("review")
@options.run
@click.argument("track", metavar="VIDEO#TRACK")
@click.option("--is", "is_", metavar="NAME", help="Confirm that the track is this person.")
@click.option("--not", "not_", metavar="NAME", help="Reject this name for the track.")
@click.option("--clear", is_flag=True, help="Withdraw the track's reviews, merges and splits.")
def command(run: Path, track: str, **verdict: Any) -> None:
    """Confirm or reject a track's name. Reruns keep the review."""
    sighting = reidkit.review(run, track, **verdict)
    states = {"named": f"named {sighting.person}", "unsure": f"unsure, perhaps {sighting.person}", "unknown": "unknown"}
    state = f"confirmed as {sighting.person}" if sighting.confirmed else states[sighting.status]
    click.echo(escape_control_characters(f"{sighting.reference} is now {state}"))
