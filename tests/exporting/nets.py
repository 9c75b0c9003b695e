"""Training directories of each kind of network, with random weights."""

from pathlib import Path

import torch

from reidkit.exporting.samples import open_samples
from reidkit.files import get_bundled_directory
from reidkit.networks.saved import build_network, save_network
from reidkit.runtime.card import ModelCard
from reidkit.settings import read_yaml

# The recipes' own networks, reduced in size without changing any layer type.
SMALL_NETWORK_OVERRIDES = {
    "can-alexnet": {"height": 95, "width": 95, "dimensions": 64},
    "ppr-resnet50": {"backbone": "resnet10t", "height": 72, "width": 72, "crop": 64},
    "embedder": {"height": 64, "width": 32},
    "detector": {"height": 96, "width": 160},
}


def make_training_directory(recipe: str, directory: Path, overrides: dict | None = None) -> Path:
    layout = read_yaml(get_bundled_directory("configs") / f"{recipe}.yaml")["network"] | (overrides or {})
    kind = "detector" if recipe == "detector" else "embedder"
    card = ModelCard(kind, recipe, int(layout["height"]), int(layout["width"]), recipe={"network": layout})
    torch.manual_seed(0)
    network = build_network(card, layout)
    # Without batch norm statistics, a deep network's activations vanish. A small weight with a positive bias
    # stops the random weights from amplifying rounding errors.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d | torch.nn.BatchNorm1d):
            module.momentum = 1.0
            if isinstance(module, torch.nn.BatchNorm2d):
                torch.nn.init.constant_(module.weight, 0.5)
                torch.nn.init.constant_(module.bias, 0.5)
    with torch.no_grad():
        network.train()(torch.from_numpy(open_samples(None, card).calibration_images))
    save_network(directory, network.eval(), card)
    return directory
