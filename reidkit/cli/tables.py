"""Printing a table of results."""

from collections.abc import Iterable, Sequence

import click

PIPE_WIDTH = 500


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are printed as plain text, without markup. Numeric columns are right-aligned."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[str(cell) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        is_numeric = all(not row[index].strip("0123456789.,-x%") for row in cells)
        table.add_column(heading, justify="right" if is_numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))
