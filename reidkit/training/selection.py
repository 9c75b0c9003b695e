"""Validation during training, and the choice of the weights that the training directory holds."""

import logging
import math
from dataclasses import replace
from pathlib import Path

from reidkit.files import ASSETS
from reidkit.networks.saved import load_network, save_network
from reidkit.runtime.card import ModelCard, make_accuracy_entry
from reidkit.runtime.models import open_model
from reidkit.training.checkpoint import TrainingState
from reidkit.training.recipe import Recipe
from reidkit.training.task import Task

log = logging.getLogger(__name__)


def validate_and_save(task: Task, recipe: Recipe, card: ModelCard, directory: Path, state: TrainingState) -> None:
    """Save the current weights, unless they are significantly worse than earlier ones.

    With `recipe.require_improvement`, the directory holds the initial weights until a validation finds better ones.
    """
    metrics = task.eval().validate(task.network)
    state.log[-1] |= {f"validation/{name}": value for name, value in metrics.items()}
    if metrics:
        summary = ", ".join(f"{name} {value:.1f}" for name, value in metrics.items())
        log.info("step %d, validation: %s", state.step, summary)
    card_recipe = card.recipe | {"steps_trained": state.step}

    if recipe.require_improvement and recipe.validation and (start_directory := recipe.get_start_directory()):
        initial_network, initial_card = load_network(start_directory)
        comparison = task.compare_with(initial_network.to(next(task.parameters()).device), metrics)
        state.log[-1]["improved"] = int(comparison.is_better)
        card_recipe["comparison"] = comparison.reason
        if not comparison.is_better:
            if not any(row.get("improved") for row in state.log):
                if start_directory == ASSETS / recipe.task:  # only the ONNX file's card holds the calibration
                    initial_card = open_model(start_directory.with_suffix(".onnx"), None, "cpu").card
                initial_card = replace(initial_card, name=card.name, recipe=card_recipe | {"steps_trained": 0})
                save_network(directory, initial_network, initial_card)
            return

    score = metrics.get(task.metric_name, 0)
    state.best = max(state.best, score)
    if score >= state.best - compute_standard_error(state.best, task.validation_count):
        entry = make_accuracy_entry(metrics, "held-out training data", task.count_validation_people())
        accuracy = {"validation": entry} if metrics else {}
        save_network(directory, task.network, replace(card, accuracy=accuracy, recipe=card_recipe))


def compute_standard_error(percent: float, count: int) -> float:
    """Return the upper bound for a mean, equal to `percent`, of `count` values between 0 and 100."""
    return math.sqrt(max(percent * (100 - percent), 0) / max(count, 1))
