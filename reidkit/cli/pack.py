from pathlib import Path
from typing import Any

import click

import reidkit
from reidkit.cli import escape_control_characters, options


@click.command("pack")
@options.run
@click.option("--person", metavar="NAME", help="Pack this person's sightings.")
@click.option("--identity", type=int, metavar="ID", help="Pack this identity's tracks.")
@click.option("--out", required=True, type=options.PATH, metavar="FILE.zip", help="The file to write.")
@click.option("--blur-others", is_flag=True, help="Blur everyone else who is detected in the clips and stills.")
@click.option("--detector", type=options.PATH, help="The detector for --blur-others.  [default: the run's]")
def command(run: Path, **arguments: Any) -> None:
    """Write one person's clips and stills as a zip that opens offline."""
    pack = reidkit.pack(run, **arguments)
    click.echo(escape_control_characters(f"Wrote {pack.path}: {pack.sightings} sighting(s), {pack.clips} with a clip"))
