from pathlib import Path
from typing import Any

import click

import reidkit
from reidkit.cli import finding, options
from reidkit.runtime.backends import CHOICES


@click.command("serve")
@click.argument("run", required=False, type=options.PATH, metavar="[RUN]")
@options.config
@click.option(
    "--gallery", type=options.PATH, metavar="DIR", help="The gallery to show and change.  [default: the run's]"
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8420, show_default=True, help="0 selects a free port.")
@click.option("--public-url", metavar="URL", help="The address that browsers use, if there is a reverse proxy.")
@click.option(
    "--out", type=options.PATH, metavar="RUN", help="Cameras: directory for the results.  [default: the site's]"
)
@click.option("--metrics", metavar="[HOST:]PORT", help="Cameras: serve /metrics and /health too.  [host: 127.0.0.1]")
@click.option(
    "--device",
    type=click.Choice(CHOICES),
    help="Runs searches, re-embedding and cameras.  [default: the site's, or auto]",
)
def command(run: Path | None, **arguments: Any) -> None:
    """See, review and search a run in a browser.

    With --config, the cameras run in the same process and can be watched. Every page needs the token, which is taken
    from REIDKIT_TOKEN, or else generated for the run and printed in a link.
    """
    reidkit.serve(
        run,
        **arguments,
        on_event=finding.print_event,
        on_ready=lambda link: click.echo(f"Open {link}", err=bool(arguments["config"])),
    )
