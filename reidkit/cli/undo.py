from datetime import datetime
from pathlib import Path

import click

import reidkit
from reidkit.cli import escape_control_characters, options
from reidkit.cli.tables import print_table


@click.command("undo")
@options.run
@click.argument("decision", type=int, required=False)
@click.option("--list", "should_list", is_flag=True, help="Print the decision log, and undo nothing.")
def command(run: Path, decision: int | None, should_list: bool) -> None:
    """Undo a decision other than an erasure: the one with the id DECISION, or else the latest."""
    if not should_list:
        undone = reidkit.undo(run, decision)
        click.echo(f"Undid decision {undone.id} ({undone.kind})")
        return
    rows = [
        (
            entry.id,
            f"{datetime.fromtimestamp(entry.time):%Y-%m-%d %H:%M:%S}",
            entry.kind + " (undone)" * entry.is_undone,
            escape_control_characters(entry.person or ""),
            entry.identity or "",
            len(entry.track_ids) or "",
        )
        for entry in reidkit.list_decisions(run)
    ]
    print_table(["Decision", "Time", "Kind", "Person", "Identity", "Tracks"], rows)
