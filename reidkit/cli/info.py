"""`reidkit info`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from reidkit.cli import escape_control_characters


@click.command("info")
@click.argument("model", required=False, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(model: Path | None, as_json: bool) -> None:
    """Print a model's card: its input, terms and accuracy.

    MODEL is an ONNX file, an engine, a training directory or bundled-large. The default is bundled-small.
    """
    from reidkit.api.export import read_model_card
    from reidkit.exporting.card_text import describe_resize_rule, list_card_fields

    card = read_model_card(model)
    if as_json:
        click.echo(json.dumps(asdict(card) | {"accuracy": card.get_accuracy(), "resize": describe_resize_rule(card)}))
        return
    for label, text in list_card_fields(card):
        click.echo(f"{label + ':':<15}{escape_control_characters(text)}")
