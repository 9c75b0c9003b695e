"""The export targets in `export/`, one for each hardware family."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt, model_validator

from reidkit.errors import ReidkitError, UsageError
from reidkit.files import get_bundled_directory
from reidkit.runtime import nvidia
from reidkit.runtime.card import Kind
from reidkit.runtime.engine_build import Profile
from reidkit.settings import Settings, read_yaml, validate_settings


class BatchSizes(Settings):
    """The optimal (`usual`) and maximum (`most`) batch size of a TensorRT optimisation profile."""

    usual: PositiveInt
    most: PositiveInt

    @model_validator(mode="after")
    def _validate_order(self) -> "BatchSizes":
        if self.usual > self.most:
            raise ValueError(f"usual must be <= most, got usual={self.usual} and most={self.most}")
        return self


class ExportTarget(Settings):
    box: str
    """The hardware's name, for error messages."""
    capabilities: list[str]
    """The CUDA compute capabilities of this hardware."""
    portable: bool = False
    """Whether TensorRT-RTX, on a machine without a GPU, can build for it."""
    precision: Literal["fp32", "fp16", "int8"] = "fp16"
    workspace_mb: PositiveInt = 2048
    embedder: BatchSizes
    detector: BatchSizes

    def get_batch_sizes(self, kind: Kind) -> BatchSizes:
        return self.embedder if kind == "embedder" else self.detector

    def get_profile(self, kind: Kind) -> Profile:
        batch_sizes = self.get_batch_sizes(kind)
        return Profile(batch_sizes.usual, batch_sizes.most, self.workspace_mb)

    def check_hardware(self) -> None:
        gpu = nvidia.find_gpu()
        if not (gpu.capability in self.capabilities if gpu else self.portable):
            gpu_name = gpu.name if gpu else "no GPU"
            raise ReidkitError(
                f"an engine for {self.box} must be built on that box, and this machine has {gpu_name}; "
                "copy the ONNX file there, and export it with --trt"
            )


def list_targets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(get_bundled_directory("export").glob("*.yaml"))}


def open_target(name: str | Path) -> ExportTarget:
    """`name` is the stem of a file in `export/`, or the path of a YAML file with the same keys."""
    target_paths = list_targets()
    path = target_paths.get(str(name), Path(name))
    if not path.is_file():
        raise UsageError(f"unknown target {str(name)!r}; choose from {', '.join(target_paths)}, or give a YAML file")
    return validate_settings(ExportTarget, read_yaml(path), str(path))
