import shlex
import shutil
import sys
from pathlib import Path

import click

import reidkit
from reidkit.cli import finding, options

EXAMPLE_DESCRIPTION = "red jacket"


@click.command("demo")
@click.option("--out", type=options.PATH, metavar="RUN", help="Directory for the results.  [default: runs/demo]")
@options.device
def command(out: Path | None, device: str) -> None:
    """Find the bundled gallery's people, and everyone else, in the bundled clip."""
    from reidkit.store.directory import VISITS_REPORT

    click.echo("The clip is from PETS 2009 (J. Ferryman and A. Shahrokni, University of Reading).", err=True)
    finding.print_summary(run := reidkit.demo(out, device=device), list_identities=True)
    finding.print_line(f"Visits, zones and a heat map: {run.folder / VISITS_REPORT}")
    if results := reidkit.search(run.folder, describe=EXAMPLE_DESCRIPTION, top=5, device=device).results:
        best = results[0].sighting
        finding.print_line(
            f"The best fit for --describe '{EXAMPLE_DESCRIPTION}': {best.reference}, identity {best.identity}"
        )
    program = sys.argv[0] if Path(sys.argv[0]).name == "reidkit" and not shutil.which("reidkit") else "reidkit"
    finding.print_line(f"To open it in the app, run: {shlex.join([program, 'serve', str(run.folder)])}")
