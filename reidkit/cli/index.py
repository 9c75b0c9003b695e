from typing import Any

import click

import reidkit
from reidkit.cli import finding, options


@click.command("index")
@click.argument("sources", nargs=-1, metavar="SOURCE...")
@options.out
@options.source_options
def command(sources: tuple[str, ...], **arguments: Any) -> None:
    """Keep everyone in video, and work out who came through.

    No gallery is needed: tracks are grouped into anonymous identities, within and across cameras. SOURCE is what
    'reidkit match' takes. The run keeps crops of everyone.
    """
    arguments = options.get_explicit_options(arguments)
    if "config" not in arguments and not sources:
        raise click.UsageError("give at least one SOURCE, or --config FILE")
    if not finding.are_live_sources(sources, arguments):
        return finding.print_summary(reidkit.index(sources, **arguments), list_identities=True)
    click.echo(
        "Crops of everyone are kept until they expire; to erase one sooner, see 'reidkit erase --help'.", err=True
    )
    finding.print_stop_summary(
        reidkit.match_live(sources, **arguments, keep_unknown=True, on_event=finding.print_event)
    )
