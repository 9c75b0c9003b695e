"""The interface between the training loop and a network with its losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from reidkit.media.photo import resize_image
from reidkit.networks.saved import Network


class Batches(Protocol):
    """Batch `index` depends only on the seed, so workers can prefetch it and a resumed run reproduces it."""

    batches_per_epoch: float

    def __getitem__(self, index: int) -> list[np.ndarray]: ...


class Comparison(NamedTuple):
    is_better: bool
    reason: str


class Task(nn.Module, ABC):
    network: Network
    batches: Batches
    metric_name: str
    """The validation metric that selects the saved weights."""
    validation_count: int
    """The number of independent people or photos in the validation set."""

    def count_validation_people(self) -> int:
        """The count for the card's accuracy entry."""
        return self.validation_count

    def complete_batch(self, index: int, batch: list[Tensor]) -> list[Tensor]:
        """Add the tensors that worker processes cannot compute."""
        return batch

    @abstractmethod
    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        """The weighted losses. To be replayed as a CUDA graph, no shape or branch may depend on the data."""

    @abstractmethod
    def validate(self, network: Network) -> dict[str, float]:
        """Return the metrics of `network` in percent, or none without a validation set."""

    def compare_with(self, initial_network: Network, metrics: dict[str, float]) -> Comparison:
        """Whether `self.network`, whose validation gave `metrics`, is better than `initial_network`."""
        if not metrics:
            return Comparison(False, "the data is too small to hold out a validation set")
        initial_score, score = self.validate(initial_network)[self.metric_name], metrics[self.metric_name]
        reason = f"the validation {self.metric_name} went from {initial_score:.1f} to {score:.1f}"
        return Comparison(score > initial_score, reason)


def iterate_chunks(images: np.ndarray, chunk_size: int, size: tuple[int, int] | None) -> Iterator[np.ndarray]:
    """Yield `chunk_size` images at a time, resized to `size` (height, width) unless that is None."""
    for start in range(0, len(images), chunk_size):
        chunk = images[start : start + chunk_size]
        yield np.stack([resize_image(image, *size) for image in chunk]) if size and size != chunk.shape[1:3] else chunk


def run_inference(
    function: Callable[[Tensor], Tensor], images: np.ndarray, device: torch.device, size: tuple[int, int] | None = None
) -> Tensor:
    """Run a network, which must be in eval mode, over any number of images."""
    chunks = iterate_chunks(images, 256 if device.type == "cuda" else 16, size)
    with torch.no_grad():
        return torch.cat([function(torch.tensor(part, device=device)).float().cpu() for part in chunks])
