import sys
from pathlib import Path
from typing import Any

import click

import reidkit
from reidkit.cli import escape_control_characters, options
from reidkit.cli.tables import print_table

gallery_option = click.option(
    "--gallery", required=True, type=options.PATH, metavar="DIR", help="The gallery directory."
)


@click.group("gallery")
def command() -> None:
    """Enrol, list, rename and erase people."""


@command.command("add")
@click.argument("name")
@click.argument("photos", nargs=-1, type=options.PATH, metavar="[PHOTO]...")
@gallery_option
@click.option("--run", type=options.PATH, metavar="RUN", help="Take the crops of a track in this run.")
@click.option("--track", type=int, help="The track's number, as in the report.")
@click.option("--video", help="The track's video, if the run has several.")
@options.point
@options.detector
def add_person(gallery: Path, name: str, photos: tuple[Path, ...], **arguments: Any) -> None:
    """Enrol a person from photos, or from a track of an earlier run.

    PHOTO is a file or a directory. Only the person's crop is stored, without the photo's metadata.
    """
    added = reidkit.gallery_add(gallery, name, photos, **arguments)
    click.echo(escape_control_characters(f"Added {len(added.photos)} photo(s) of {name}"))
    sys.exit(1 if added.failures else 0)


@command.command("list")
@gallery_option
@options.model
@options.detector
@options.inspector
def list_people(gallery: Path, **arguments: Any) -> None:
    """Show who is enrolled, and warn of look-alikes and poor photos.

    A photo is poor if it is small, dark, blurred, cut off or unlike the person's others.
    """
    listing = reidkit.gallery_list(gallery, **arguments)
    print_table(
        ["Person", "Photos"], [(escape_control_characters(name), count) for name, count in listing.photos.items()]
    )
    for person, warning in listing.warnings:
        click.echo(escape_control_characters(f"warning: {person}: {warning}"), err=True)
    sys.exit(1 if listing.failures else 0)


@command.command("remove")
@click.argument("name")
@click.argument("runs", nargs=-1, type=options.PATH, metavar="[RUN]...")
@gallery_option
@click.option("--unsure", is_flag=True, help="Also erase the tracks that are only unsure; most are other people.")
@options.broker_login
def remove_person(gallery: Path, name: str, runs: tuple[Path, ...], **arguments: Any) -> None:
    """Erase a person: photos, cached vectors, and their sightings and crops in each RUN."""
    removed = reidkit.gallery_remove(gallery, name, runs, **arguments)
    summary = f"{removed.tracks} track(s)" if runs else "no run was named, so their sightings remain"
    click.echo(escape_control_characters(f"Erased {name}: {removed.photos} photo(s); {summary}"))
    if removed.unsure:
        click.echo(f"{removed.unsure} unsure track(s) only lost the name; --unsure would have erased them too")


@command.command("rename")
@click.argument("name")
@click.argument("new_name")
@click.argument("runs", nargs=-1, type=options.PATH, metavar="[RUN]...")
@gallery_option
def rename_person(gallery: Path, name: str, new_name: str, runs: tuple[Path, ...]) -> None:
    """Rename a person, and their sightings and reviews in each RUN."""
    reidkit.gallery_rename(gallery, name, new_name, runs)
    click.echo(escape_control_characters(f"Renamed {name} to {new_name}"))
