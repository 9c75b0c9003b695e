"""The one interface through which every model runs."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np

from reidkit.runtime.card import ModelCard

WINDOW_STRIDE = 32


class Runner(Protocol):
    card: ModelCard
    fingerprint: str
    """Changes whenever the model does; keys caches and stored vectors."""
    device: str
    """The device in use: cpu, cuda or tensorrt."""

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        """Run any number of uint8 RGB images (N, card.height, card.width, 3).

        An embedder returns [vectors (N, D)], float32 and of unit length. A detector returns
        [boxes (N, K, 4), scores (N, K)]: left, top, right, bottom in input pixels, before NMS.
        Several threads may call at once.
        """
        ...


@runtime_checkable
class WindowRunner(Protocol):
    """A detector that also runs on parts of an image, at a cost that is proportional to their area."""

    def run_window(self, image: np.ndarray) -> list[np.ndarray]:
        """[boxes (K, 4), scores (K,)] of an image up to the card's size, with sides divisible by WINDOW_STRIDE."""
        ...


def check_images(images: np.ndarray, card: ModelCard) -> None:
    shape = (card.height, card.width, 3)
    if images.dtype != np.uint8 or images.shape[1:] != shape:
        raise ValueError(f"{card.name} takes uint8 images of shape {shape}, not {images.dtype} {images.shape[1:]}")


def run_in_batches(
    run_batch: Callable[[np.ndarray], list[np.ndarray]],
    images: np.ndarray,
    card: ModelCard,
    max_batch: int,
    is_fixed: bool = False,
) -> list[np.ndarray]:
    """Call `run_batch` with 1 to `max_batch` images (exactly that many if `is_fixed`), and join its outputs."""
    check_images(images, card)
    parts = []
    # With no images, one blank run gives the shapes of the empty outputs.
    for start in range(0, max(len(images), 1), max_batch):
        batch = np.ascontiguousarray(images[start : start + max_batch])
        image_count = len(batch)
        if padding_count := (max_batch if is_fixed else max(image_count, 1)) - image_count:
            batch = np.concatenate([batch, np.zeros((padding_count, *images.shape[1:]), np.uint8)])
        parts.append([output[:image_count] for output in run_batch(batch)])
    return parts[0] if len(parts) == 1 else [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]


def choose_batch_size(card: ModelCard, device: str) -> int:
    """Small batches stay in a CPU's cache and keep memory low; a GPU needs large ones to be kept busy."""
    if device == "cpu":
        return max(1, 65_536 // (card.height * card.width))
    return 64 if card.kind == "embedder" else 16
