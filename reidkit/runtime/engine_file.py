"""An engine on disk, and the sidecar file that holds its card and its source's outputs."""

import hashlib
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.files import check_format, write_atomically
from reidkit.runtime import parity
from reidkit.runtime.card import OUTPUTS, ModelCard
from reidkit.runtime.engine_runner import EngineRunner
from reidkit.runtime.runner import Runner

FORMAT = 1


def get_sidecar_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.npz")


@dataclass(frozen=True)
class Engine:
    plan: bytes
    """A serialized TensorRT engine, or for the CUDA provider an ONNX graph in the precision that it runs in."""
    card: ModelCard
    fingerprint: str
    """That of the model it was built from, whose vectors it reproduces."""
    platform: str
    images: np.ndarray
    expected: list[np.ndarray]

    def save(self, path: Path) -> None:
        metadata = {
            "format": FORMAT,
            "plan": hashlib.sha256(self.plan).hexdigest(),
            "card": self.card.to_json(),
            "fingerprint": self.fingerprint,
            "machine": self.platform,
        }
        arrays: dict = dict(zip(OUTPUTS[self.card.kind], self.expected, strict=True))
        with write_atomically(path) as plan_path, write_atomically(get_sidecar_path(path)) as sidecar_path:
            plan_path.write_bytes(self.plan)
            np.savez(sidecar_path, about=json.dumps(metadata), images=self.images, **arrays)

    @classmethod
    def read(cls, path: Path) -> "Engine":
        sidecar_path, plan = get_sidecar_path(path), path.read_bytes()
        if not sidecar_path.is_file():
            raise ReidkitError(f"{path}: its side file {sidecar_path.name} is missing; copy the two together")
        try:
            with sidecar_path.open("rb") as file, np.load(file) as stored:
                metadata = json.loads(stored["about"].item())
                check_format(sidecar_path, metadata["format"], FORMAT)
                if metadata["plan"] != hashlib.sha256(plan).hexdigest():
                    raise ReidkitError(f"{path}: is damaged, or {sidecar_path.name} belongs to another engine")
                card = ModelCard.from_json(metadata["card"])
                expected = [stored[name] for name in OUTPUTS[card.kind]]
                return cls(plan, card, metadata["fingerprint"], metadata["machine"], stored["images"], expected)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise ReidkitError(f"{sidecar_path}: is damaged; export the engine again") from None

    def load(self) -> EngineRunner:
        try:
            return EngineRunner(self.plan, self.card, self.fingerprint)
        except ReidkitError as error:
            raise ReidkitError(f"{error} (the engine was built with {self.platform})") from None

    def start(self) -> EngineRunner:
        runner = self.load()
        self.check_runner(runner)
        return runner

    def check_runner(self, runner: Runner) -> None:
        """Compare a runner of this plan with the source model, which also warms up the commonest batch sizes."""
        results = parity.check_parity(runner, self.images, self.expected, self.card.precision)
        if fault := parity.find_first_fault(results):
            raise ReidkitError(f"{self.card.name} on {runner.device} differs from its source: {fault}")
