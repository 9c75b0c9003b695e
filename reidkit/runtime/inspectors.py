"""Crop inspectors other than the bundled one. An embedder carries its inspector, since both determine a vector."""

from pathlib import Path

import numpy as np

from reidkit.errors import UsageError
from reidkit.files import compute_fingerprint
from reidkit.runtime.card import ModelCard
from reidkit.runtime.runner import Runner

NO_INSPECTOR = "none"


def normalize_inspector(inspector: Path | str | None) -> str | None:
    """The form that is stored: None for the bundled inspector, `NO_INSPECTOR`, or an absolute path."""
    if not isinstance(inspector, Path | str | None):
        raise UsageError(f"inspector must be a path or {NO_INSPECTOR!r}, got {inspector!r}")
    if inspector is None:
        return None
    return NO_INSPECTOR if str(inspector).lower() == NO_INSPECTOR else str(Path(inspector).absolute())


class NullInspector:
    """Reports a full body for every crop, and a person probability of 0.5, which leaves the detector's odds as is."""

    card = ModelCard("inspector", NO_INSPECTOR, 8, 8)
    fingerprint, device = NO_INSPECTOR, "cpu"

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return [np.tile(np.array([0, 1, 0.5], np.float32), (len(images), 1))]


class InspectedEmbedder:
    """An embedder with its own inspector. Its fingerprint covers both, so no vector of another pair is reused."""

    def __init__(self, embedder: Runner, inspector: Runner) -> None:
        self._embedder, self.inspector = embedder, inspector
        self.card, self.device = embedder.card, embedder.device
        self.fingerprint = compute_fingerprint(embedder.fingerprint, inspector.fingerprint)

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return self._embedder(images)
