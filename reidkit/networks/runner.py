"""Running a network in PyTorch, on the CPU or with CUDA."""

import hashlib
from pathlib import Path

import numpy as np
import torch

from reidkit.errors import ReidkitError
from reidkit.networks.backbone import InputNormalization
from reidkit.networks.saved import load_network
from reidkit.runtime.card import ModelCard
from reidkit.runtime.runner import choose_batch_size, run_in_batches


class TorchRunner:
    """Moves `network` to `device`, in place. `half` converts it to FP16, for comparing its speed with an engine's."""

    def __init__(self, network: torch.nn.Module, card: ModelCard, device: str = "cpu", half: bool = False) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise ReidkitError("PyTorch finds no CUDA device")
        digest = hashlib.sha256(card.to_json().encode())
        for tensor in network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        self.card, self.fingerprint, self.device = card, digest.hexdigest(), device
        # Each layer's call costs more in PyTorch than in ONNX Runtime, so a CPU does best with larger batches here.
        self.max_batch = choose_batch_size(card, device) * (4 if device == "cpu" else 1)
        self._network = network.eval().to(device).to(memory_format=torch.channels_last)
        if half:
            for module in network.half().modules():
                if isinstance(module, InputNormalization):
                    module.register_forward_hook(lambda _module, _images, pixels: pixels.half())

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return run_in_batches(self._run, images, self.card, self.max_batch)

    def _run(self, images: np.ndarray) -> list[np.ndarray]:
        with torch.inference_mode():
            outputs = self._network(torch.tensor(images, device=self.device))
        return [output.float().cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]


def open_training_directory(directory: Path, device: str, threads: int | None = None) -> TorchRunner:
    """PyTorch's threads belong to the whole process, so `threads` is not applied."""
    return TorchRunner(*load_network(directory), device)
