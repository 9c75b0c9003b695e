"""Interpolation between a network's weights before and after fine-tuning (Wortsman et al., CVPR 2022)."""

import logging
from collections.abc import Callable, Sequence

from torch import Tensor, nn

log = logging.getLogger(__name__)


def copy_weights(network: nn.Module) -> dict[str, Tensor]:
    return {key: value.clone() for key, value in network.state_dict().items() if value.is_floating_point()}


def select_interpolation(
    network: nn.Module, initial_weights: dict[str, Tensor], fractions: Sequence[float], validate: Callable[[], float]
) -> float:
    """Apply and return the fraction of the fine-tuned weights, out of `fractions`, that maximises `validate()`."""
    final_weights = copy_weights(network)

    def apply_fraction(fraction: float) -> None:
        weights = {key: value.lerp(final_weights[key], fraction) for key, value in initial_weights.items()}
        network.load_state_dict(network.state_dict() | weights)

    scores = {}
    for fraction in fractions:
        apply_fraction(fraction)
        scores[fraction] = round(validate(), 2)
    best_fraction = max(scores, key=scores.__getitem__)
    apply_fraction(best_fraction)
    log.info("Validation mAP by fraction of the fine-tuned weights: %s", scores)
    return best_fraction
