import os
from pathlib import Path

import click

PATH = click.Path(path_type=Path)


@click.command("train")
@click.argument("recipe")
@click.option("--data", type=PATH, multiple=True, required=True, help="A labelled data set. Repeat to join several.")
@click.option(
    "--unlabeled", type=PATH, multiple=True, help="A directory of person crops without labels, such as PPR's pool."
)
@click.option("--out", type=PATH, required=True, help="The training directory. The same command resumes a stopped run.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Replace a setting, as in loss.margin=0.2.")
def command(
    recipe: str, data: tuple[Path, ...], unlabeled: tuple[Path, ...], out: Path, settings: tuple[str, ...]
) -> None:
    """Train an embedder or a detector.

    RECIPE is a YAML file, or the name of a bundled recipe, such as can-small, ppr-small, site-embedder or
    site-detector. docs/training.md lists them all.
    """
    from reidkit.api.train import train
    from reidkit.runtime.card import format_accuracy_entry
    from reidkit.training.recipe import parse_setting

    card = train(recipe, data, out, unlabeled, dict(map(parse_setting, settings)))
    if os.environ.get("RANK", "0") != "0":
        return
    reason, entry = card.recipe.get("comparison"), card.get_accuracy().get("validation")
    if card.recipe.get("steps_trained") == 0:
        click.echo(f"Kept the initial weights in {out}, since training did not improve on them: {reason}")
        return
    if reason:
        click.echo(f"Training improved on the initial weights: {reason}")
    click.echo(f"Trained {card.name} in {out}" + (f": {format_accuracy_entry(entry)}" if entry else ""))
