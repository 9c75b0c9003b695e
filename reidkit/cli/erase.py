from pathlib import Path
from typing import Any

import click

import reidkit
from reidkit.cli import options


@click.command("erase")
@options.run
@click.option("--identity", type=int, metavar="ID", help="Erase all tracks of this identity.")
@click.option("--track", multiple=True, metavar="VIDEO#TRACK", help="Erase this track. Repeat for several.")
@click.option(
    "--gallery",
    type=options.PATH,
    metavar="DIR",
    help="Also delete the photos here that were enrolled from the tracks.",
)
@options.broker_login
def command(run: Path, **arguments: Any) -> None:
    """Erase an anonymous identity from a run, with everything that was derived from its tracks.

    To erase somebody who is enrolled, use 'reidkit gallery remove'. To erase everyone, delete the run's directory.
    """
    click.echo(f"Erased {reidkit.erase(run, **arguments)} track(s)")
