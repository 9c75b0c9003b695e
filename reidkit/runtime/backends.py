"""The one table of back ends. Each is a plug-in, imported on first use."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reidkit.runtime.runner import Runner


@dataclass(frozen=True)
class Backend:
    name: str
    opener: str
    """`module:function`, where the function takes a model's path, a device and a number of threads."""
    is_automatic: bool = True
    """Whether the device `auto` tries it."""

    def open(self, path: Path, device: str, threads: int | None = None) -> "Runner":
        module, _, function = self.opener.partition(":")
        return getattr(import_module(module), function)(path, device, threads)


ONNX_RUNTIME = Backend("ONNX Runtime", "reidkit.runtime.onnx_runner:open_on_cpu")
ONNX_RUNTIME_CUDA = Backend(ONNX_RUNTIME.name, "reidkit.exporting.engines:open_on_cuda")
PYTORCH = Backend("PyTorch", "reidkit.networks.runner:open_training_directory")
TENSORRT = Backend("TensorRT", "reidkit.exporting.engines:open_as_engine")
# An engine of a training directory would cost an export and a build after each change of its weights.
TENSORRT_ON_REQUEST = Backend(TENSORRT.name, TENSORRT.opener, is_automatic=False)

BACKENDS = {
    "tensorrt": (TENSORRT, TENSORRT_ON_REQUEST),
    "cuda": (ONNX_RUNTIME_CUDA, PYTORCH),
    "cpu": (ONNX_RUNTIME, PYTORCH),
}
"""Each device, fastest first, with its back ends for an ONNX file and for a training directory."""

DEVICES = tuple(BACKENDS)
GPU_DEVICES = DEVICES[:-1]
CHOICES = ("auto", *DEVICES)


def get_backend(path: Path, device: str) -> Backend:
    return BACKENDS[device][path.is_dir()]
