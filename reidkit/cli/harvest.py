import sys
from typing import Any

import click

import reidkit
from reidkit.cli import options
from reidkit.cli.finding import print_line


@click.command("harvest")
@click.argument("sources", nargs=-1, required=True, metavar="RUN... | SOURCE...")
@click.option(
    "--out", required=True, type=options.PATH, metavar="DIR", help="Gets a directory for each identity or track."
)
@click.option("--crops", type=int, default=8, show_default=True, help="The maximum number of crops of one track.")
@options.extraction_options
def command(sources: tuple[str, ...], **arguments: Any) -> None:
    """Collect crops of everyone, for training.

    A run of 'reidkit index' gives a directory for each identity, without decoding. Videos give one for each track.
    """
    result = reidkit.harvest(sources, **arguments)
    print_line(f"Added {result.crops:,} crops of {result.tracks:,} tracks to {result.folder}")
    sys.exit(1 if result.failures else 0)
