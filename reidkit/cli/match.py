from pathlib import Path
from typing import Any

import click

import reidkit
from reidkit.cli import finding, options


@click.command("match")
@click.argument("sources", nargs=-1, metavar="SOURCE...")
@click.option("--gallery", type=options.PATH, metavar="DIR", help="Photos of the people to find: DIR/NAME/*.jpg.")
@options.out
@options.false_match_rate
@click.option("--keep-unknown/--no-keep-unknown", help="Keep strangers' crops and vectors for 'search', or drop them.")
@options.source_options
@click.option("--clips", is_flag=True, help="Cameras: keep a clip of each named sighting.")
@click.option("--webhook", multiple=True, metavar="URL", help="POST each event here. Repeat for several.")
@click.option("--mqtt", metavar="URL", help="Publish events to this broker, as in mqtt://user:password@host.")
def command(sources: tuple[str, ...], gallery: Path | None, **arguments: Any) -> None:
    """Find a gallery's people in video.

    SOURCE is a video file, a directory that is searched recursively, an RTSP or HTTP URL, or a camera device. A run of
    files stores its options, and resumes or updates when the command is repeated. Cameras are watched until Ctrl-C or
    SIGTERM, and their events are printed as JSON lines.
    """
    arguments = options.get_explicit_options(arguments)
    is_live = finding.are_live_sources(sources, arguments)
    if "config" not in arguments and (not sources or (is_live and gallery is None)):
        raise click.UsageError("give at least one SOURCE and --gallery DIR, or --config FILE")
    if not is_live:
        return finding.print_summary(reidkit.match(sources, gallery, **arguments))
    finding.print_stop_summary(reidkit.match_live(sources, gallery, **arguments, on_event=finding.print_event))
