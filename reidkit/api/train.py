"""Training a recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reidkit.errors import UsageError
from reidkit.networks.saved import load_network
from reidkit.runs.arguments import Paths, to_list
from reidkit.runtime.card import ModelCard
from reidkit.runtime.models import open_model
from reidkit.training.detection import train_detector
from reidkit.training.processes import join_process_group
from reidkit.training.recipe import DetectorRecipe, read_recipe, resolve_recipe_path
from reidkit.training.stages import train_embedder


def train(
    recipe: str | Path,
    data: Paths,
    out: str | Path,
    unlabeled: Paths = (),
    settings: Mapping[str, Any] | None = None,
) -> ModelCard:
    """Train into the directory `out`, or resume an interrupted call with the same arguments.

    `recipe` is the name of a bundled recipe, or a YAML file. `settings` replace its values, by dotted name.
    Returns the model's card, whose `recipe["steps_trained"]` is 0 if `require_improvement` kept the initial weights.
    """
    path, out = resolve_recipe_path(recipe), Path(out)
    parsed_recipe = read_recipe(path, settings or {})
    data_paths, unlabeled_paths = ([Path(path) for path in to_list(paths)] for paths in (data, unlabeled))
    if not data_paths:
        raise UsageError("training needs at least one data set")
    with join_process_group(parsed_recipe.device) as process_group:
        if isinstance(parsed_recipe, DetectorRecipe):
            train_detector(path.stem, parsed_recipe, data_paths, unlabeled_paths, out, process_group)
        else:
            device = "cpu" if process_group.device.type == "cpu" else "auto"
            train_embedder(
                path.stem,
                parsed_recipe,
                data_paths,
                unlabeled_paths,
                out,
                process_group,
                lambda model: open_model(model, "embedder", device),
            )
    return load_network(out)[1]
