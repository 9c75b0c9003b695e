"""Opening a model for an unknown amount of work, which may be too little to pay for a GPU's start."""

import threading

import numpy as np

from reidkit.runtime.card import Kind
from reidkit.runtime.models import Model, is_engine, open_model, resolve_model_path
from reidkit.runtime.runner import Runner

MAX_CPU_IMAGES = {"embedder": 1000, "detector": 200}
"""About as many images as a CPU processes while a GPU back end starts."""


def open_deferred_model(model: Model, kind: Kind, device: str = "auto") -> Runner:
    """Like `open_model`, but the device auto starts on the CPU, and looks for a GPU after `MAX_CPU_IMAGES`."""
    if device != "auto" or is_engine(resolve_model_path(model, kind)):
        return open_model(model, kind, device)
    return _DeferredRunner(model, kind)


class _DeferredRunner:
    def __init__(self, model: Model, kind: Kind) -> None:
        self._model, self._kind, self._lock = model, kind, threading.Lock()
        self._runner, self._image_count = open_model(model, kind, "cpu"), 0
        self.card, self.fingerprint, self.device = self._runner.card, self._runner.fingerprint, self._runner.device

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        with self._lock:
            previous_count, self._image_count = self._image_count, self._image_count + len(images)
            if previous_count <= MAX_CPU_IMAGES[self._kind] < self._image_count:
                runner = open_model(self._model, self._kind, "auto")
                if runner.fingerprint == self.fingerprint:  # The file may have been replaced meanwhile.
                    self._runner, self.device = runner, runner.device
        return self._runner(images)
