"""Starting ONNX Runtime sessions, and running an ONNX file on the CPU."""

import contextlib
import hashlib
import io
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from reidkit.cpu import get_cpu_count
from reidkit.errors import ReidkitError, UsageError
from reidkit.runtime import nvidia
from reidkit.runtime.card import METADATA_KEY, STANDARD_LAYOUT, ModelCard
from reidkit.runtime.onnx_library import import_onnxruntime
from reidkit.runtime.runner import choose_batch_size, run_in_batches

CUDA_PROVIDER = "CUDAExecutionProvider"
FATAL_SEVERITY = 4


def start_session(
    content: bytes,
    origin: str,
    threads: int | None = None,
    cuda_options: Mapping[str, str] | None = None,
    dimensions: Mapping[str, int] | None = None,
) -> Any:
    """With `cuda_options`, the session runs on the CUDA provider or this raises; it never falls back to the CPU.

    `dimensions` gives fixed sizes to symbolic dimensions.
    """
    onnxruntime = import_onnxruntime()
    onnxruntime.set_default_logger_severity(FATAL_SEVERITY)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_SEVERITY
    # By default ONNX Runtime counts the host's cores, and not those that this process may use.
    options.intra_op_num_threads = threads or get_cpu_count()
    # Spinning threads would take the cores from decoding and from the other models.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for name, size in (dimensions or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    providers: list[Any] = ["CPUExecutionProvider"]
    if cuda_options is not None:
        require_cuda_provider()
        providers.insert(0, (CUDA_PROVIDER, dict(cuda_options)))
    try:
        session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        device = "cpu" if cuda_options is None else "cuda"
        raise ReidkitError(
            f"{origin}: cannot be loaded as an ONNX model on {device}: {describe_error(error)}"
        ) from None
    if cuda_options is not None and CUDA_PROVIDER not in session.get_providers():
        raise ReidkitError(f"ONNX Runtime cannot load CUDA and cuDNN; {nvidia.get_install_hint()}")
    return session


def require_cuda_provider() -> None:
    if CUDA_PROVIDER not in import_onnxruntime().get_available_providers():
        raise ReidkitError("this build of ONNX Runtime has no CUDA support")
    _preload_cuda_libraries()


@cache
def _preload_cuda_libraries() -> None:
    with contextlib.redirect_stdout(io.StringIO()):  # It prints its failures.
        import_onnxruntime().preload_dlls()


def describe_error(error: Exception) -> str:
    """An ONNX Runtime error's message on one line, without its status prefix."""
    return " ".join(str(error).split()).rpartition(" : ")[2]


def parse_card(metadata: dict[str, str], origin: str) -> ModelCard:
    if METADATA_KEY not in metadata:
        raise UsageError(f"{origin}: not a reidkit model; wrap it with 'reidkit import' first")
    try:
        return ModelCard.from_json(metadata[METADATA_KEY])
    except ReidkitError as error:
        raise ReidkitError(f"{origin}: {error}") from None
    except (ValueError, KeyError, TypeError):
        raise ReidkitError(f"{origin}: its card is damaged; export the model again") from None


class OnnxRunner:
    device = "cpu"

    def __init__(self, model: Path | bytes, threads: int | None = None) -> None:
        content, origin = (model.read_bytes(), str(model)) if isinstance(model, Path) else (model, "the graph")
        self._session = start_session(content, origin, threads)
        self.card = parse_card(self._session.get_modelmeta().custom_metadata_map, origin)
        if self.card.input_layout != STANDARD_LAYOUT:
            from reidkit.runtime.input_layout import standardize_input  # onnx is slow to import

            self._session = start_session(standardize_input(content), origin, threads)
            self.card = replace(self.card, input_layout=STANDARD_LAYOUT)
        self.fingerprint = hashlib.sha256(content).hexdigest()
        model_input = self._session.get_inputs()[0]
        self._input_name = model_input.name
        self.fixed_batch: int | None = model_input.shape[0] if isinstance(model_input.shape[0], int) else None
        self.max_batch = self.fixed_batch or choose_batch_size(self.card, self.device)

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return run_in_batches(self._run_batch, images, self.card, self.max_batch, is_fixed=bool(self.fixed_batch))

    def _run_batch(self, images: np.ndarray) -> list[np.ndarray]:
        try:
            return self._session.run(None, {self._input_name: images})
        except Exception as error:
            raise ReidkitError(f"{self.card.name} failed on {self.device}: {describe_error(error)}") from None


class OnnxWindowRunner(OnnxRunner):
    def run_window(self, image: np.ndarray) -> list[np.ndarray]:
        return [output[0] for output in self._run_batch(np.ascontiguousarray(image[None]))]


def open_on_cpu(path: Path, device: str, threads: int | None = None) -> OnnxRunner:
    return OnnxRunner(path, threads)
