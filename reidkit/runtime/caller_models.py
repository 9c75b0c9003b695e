"""The models that a program's cameras share, in its own process."""

import threading
from typing import Any

from reidkit.cpu import get_cpu_count
from reidkit.runtime.models import get_model_settings, open_model
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.runner import Runner
from reidkit.runtime.server.protocol import ModelPaths


class CallerModels:
    """Without `detector`, the bundled one is opened at first use, so a caller who supplies boxes never loads it."""

    def __init__(self, detector: Runner | None, embedder: Runner, paths: ModelPaths, device: str) -> None:
        self.embedder, self._detector, self._paths = embedder, detector, paths
        self._device, self._lock = device, threading.Lock()

    @property
    def has_detector(self) -> bool:
        return self._detector is not None

    def get_detector(self) -> Runner:
        with self._lock:
            self._detector = self._detector or open_model(None, "detector", self._device)
            return self._detector

    def to_models(self) -> Models:
        return Models(self.get_detector(), self.embedder, self._paths, get_cpu_count())

    def get_settings(self) -> dict[str, Any]:
        return get_model_settings(self._paths, self.embedder, self._detector)
