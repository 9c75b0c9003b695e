"""The initial network and card of a training run, and interpolation with the initial weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch

from reidkit.errors import UsageError
from reidkit.networks.detector import DetectorNetwork
from reidkit.networks.embedder import EmbedderNetwork
from reidkit.networks.saved import Network, load_network
from reidkit.runtime.card import ModelCard
from reidkit.training.recipe import DetectorRecipe, EmbedderRecipe, Recipe

RecipeT = TypeVar("RecipeT", EmbedderRecipe, DetectorRecipe)
NetworkT = TypeVar("NetworkT", EmbedderNetwork, DetectorNetwork)


def inherit_network_spec(recipe: RecipeT) -> tuple[RecipeT, list[ModelCard]]:
    """Return `recipe` with the network spec of its `start_from`, and that model's card, if it has one."""
    if not (directory := recipe.get_start_directory()):
        if recipe.keep:
            raise UsageError("keep is a fraction of an earlier run's weights: set start_from too")
        if recipe.require_improvement:
            raise UsageError("require_improvement compares with an earlier run's weights: set start_from too")
        return recipe, []
    network, card = load_network(directory)
    if card.kind != recipe.task:
        raise UsageError(f"start_from: {directory} holds a model of the wrong kind: {card.kind}, not {recipe.task}")
    if "network" in recipe.model_fields_set and recipe.network != network.spec:
        raise UsageError(
            f"start_from: {directory} has another network; leave 'network' out of the recipe to take that one"
        )
    return recipe.model_copy(update={"network": network.spec}), [card]


def create_initial_network(network_class: type[NetworkT], recipe: Any, use_imagenet: bool) -> NetworkT:
    """`use_imagenet=False` skips the download of ImageNet weights, for a caller that replaces them."""
    torch.manual_seed(recipe.seed)
    directory = recipe.get_start_directory()
    network = network_class(recipe.network, pretrained=use_imagenet and recipe.pretrained and not directory)
    if directory:
        network.load_state_dict(load_network(directory)[0].state_dict())
    return network


@contextmanager
def interpolate_weights(network: Network, recipe: Recipe) -> Iterator[None]:
    """Within the block, the weights are interpolated with those of `start_from`, which limits forgetting."""
    if not (recipe.keep and (directory := recipe.get_start_directory())):
        yield
        return
    trained_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    initial_weights = load_network(directory)[0].state_dict()
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.lerp_(initial_weights[name].to(tensor), recipe.keep)
    try:
        yield
    finally:
        network.load_state_dict(trained_weights)


def make_card(
    name: str,
    recipe: EmbedderRecipe | DetectorRecipe,
    data: Sequence[str],
    terms: Sequence[str],
    parent_cards: Sequence[ModelCard],
) -> ModelCard:
    """`parent_cards` belong to the initial weights and the teacher, whose data and terms are inherited."""
    terms_entries = (
        [recipe.terms] if recipe.terms else [*terms, *(f"{parent.name}: {parent.terms}" for parent in parent_cards)]
    )
    return ModelCard(
        recipe.task,
        name,
        recipe.network.height,
        recipe.network.width,
        recipe=_strip_directories(recipe.model_dump(include=set(recipe.get_identity()) - {"terms"})),
        data=list(dict.fromkeys([*data, *(entry for parent in parent_cards for entry in parent.data)])),
        terms="; ".join(dict.fromkeys(terms_entries)) or "not stated",
    )


def _strip_directories(value: Any) -> Any:
    """Reduce paths to their names, since a card is distributed with its model."""
    if isinstance(value, dict):
        return {name: _strip_directories(item) for name, item in value.items()}
    return value.name if isinstance(value, Path) else value
