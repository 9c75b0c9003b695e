"""A trained network on disk: one safetensors file in the training directory, with the weights, spec and card."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from reidkit.errors import ReidkitError, UsageError
from reidkit.files import check_format, write_atomically
from reidkit.networks.detector import DetectorNetwork, DetectorSpec
from reidkit.networks.embedder import EmbedderNetwork, EmbedderSpec
from reidkit.runtime.card import ModelCard

FORMAT = 1
WEIGHTS_FILE = "model.safetensors"

Network = EmbedderNetwork | DetectorNetwork


def build_network(card: ModelCard, spec: dict[str, object]) -> Network:
    """A network with random weights, from the `network` part of a recipe."""
    if card.kind == "detector":
        return DetectorNetwork(DetectorSpec.model_validate(spec))
    return EmbedderNetwork(EmbedderSpec.model_validate(spec))


def save_network(directory: Path, network: Network, card: ModelCard, half: bool = False) -> None:
    """`half` stores the weight matrices as FP16, which halves the file."""
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    if half:
        weights |= {name: weights[name].half() for name, matrix in network.named_parameters() if matrix.ndim > 1}
    metadata = {"format": str(FORMAT), "network": network.spec.model_dump_json(), "card": card.to_json()}
    with write_atomically(directory / WEIGHTS_FILE) as path:
        path.write_bytes(save(weights, metadata))  # save_file would set the mode 0600


def read_metadata(path: Path, max_format: int) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise ReidkitError(f"{path} is damaged: {error}") from None
    if not metadata.get("format", "").isdigit():
        raise ReidkitError(f"{path} was not written by reidkit train")
    check_format(path, int(metadata["format"]), max_format)
    return metadata


def load_network(directory: Path) -> tuple[Network, ModelCard]:
    path = directory / WEIGHTS_FILE
    if not path.is_file():
        raise UsageError(f"{directory} is not a training run: it has no {WEIGHTS_FILE}")
    metadata = read_metadata(path, FORMAT)
    card = ModelCard.from_json(metadata["card"])
    network = build_network(card, json.loads(metadata["network"]))
    network.load_state_dict(load_file(path))
    return network.eval(), card
