"""The initial weights of a run's networks, and each student's hyperparameters."""

from pathlib import Path
from typing import NamedTuple

from torch.nn.functional import adaptive_avg_pool2d

from reidkit.networks.embedder import EmbedderNetwork
from reidkit.networks.saved import load_network
from tools.distillation.student import StudentConfig

# The large student starts from Intel's weights, which have seen far more people than the public data shows. It
# therefore takes small steps, and may be interpolated with its initial weights.
STUDENT_CONFIGS = {
    "large": StudentConfig(batch_size=192, learning_rate=1.5e-3, weight_decay=0.0, fractions=(1.0, 0.8, 0.6, 0.4)),
    "small": StudentConfig(batch_size=512, learning_rate=4e-3, weight_decay=0.03, fractions=(1.0,)),
}
SPATIAL_WEIGHTS_KEY = "backbone.model.stages.11.weight"


class ModelPaths(NamedTuple):
    siglip: Path
    intel: Path
    small: Path


def load_embedder(name: str, paths: ModelPaths) -> EmbedderNetwork:
    """`name` is "intel" or a key of STUDENT_CONFIGS."""
    directory = paths.small if name == "small" else paths.intel
    network, _ = load_network(directory)
    if not isinstance(network, EmbedderNetwork) or network.spec.head != "stripes":
        raise ValueError(f"{directory} must hold an embedder with the head 'stripes'")
    return reduce_resolution(network) if name == "large" and network.spec.backbone == "osnet" else network


def reduce_resolution(network: EmbedderNetwork) -> EmbedderNetwork:
    """Return an `osnet_192` with the weights of an `osnet`. It takes 56% of the operations, and needs training."""
    reduced_network = EmbedderNetwork(network.spec.model_copy(update={"backbone": "osnet_192"})).eval()
    weights = network.state_dict()
    weights[SPATIAL_WEIGHTS_KEY] = adaptive_avg_pool2d(weights[SPATIAL_WEIGHTS_KEY], reduced_network.backbone.shape[1:])
    reduced_network.load_state_dict(weights)
    return reduced_network
