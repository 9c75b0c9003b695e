"""`bench`: how fast a model runs on each back end."""

import logging
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError, UsageError
from reidkit.exporting.engines import make_engine
from reidkit.exporting.precision import convert_precision
from reidkit.exporting.samples import open_samples
from reidkit.exporting.source import load_graph
from reidkit.runtime import nvidia
from reidkit.runtime.backends import DEVICES
from reidkit.runtime.card import PRECISIONS, ModelCard
from reidkit.runtime.cuda_runner import CudaRunner
from reidkit.runtime.engine_build import Profile
from reidkit.runtime.models import check_device, is_engine, open_model, resolve_model_path
from reidkit.runtime.onnx_runner import OnnxRunner
from reidkit.runtime.runner import Runner

log = logging.getLogger(__name__)

MAX_BATCH = 256
Candidate = tuple[str, str, Callable[[], Runner]]
"""A back end, a precision, and how to start it."""


@dataclass(frozen=True)
class Timing:
    backend: str
    device: str
    precision: str
    batch: int
    latency_ms: float
    """The median time of a call, from images in host memory to outputs in host memory."""
    images_per_s: float


def bench(
    model: Path | str | None = None,
    *,
    device: str = "auto",
    precisions: Sequence[str] = PRECISIONS,
    batches: Sequence[int] = (1, 8, 64),
    seconds: float = 0.5,
) -> list[Timing]:
    """Time each precision and batch size for `seconds`. With `auto`, a back end that fails is logged and skipped."""
    if not batches or not all(1 <= batch <= MAX_BATCH for batch in batches):
        raise UsageError(f"batch sizes must be from 1 to {MAX_BATCH}")
    check_device(device)
    if not set(precisions) <= set(PRECISIONS):
        raise UsageError(f"the precisions are {', '.join(PRECISIONS)}")
    path = resolve_model_path(model)
    source = open_model(path, None, device if is_engine(path) else "cpu")
    images = open_samples(None, source.card).parity_images
    if is_engine(path):
        candidates: list[Candidate] = [("TensorRT", source.card.precision, lambda: source)]
    else:
        if device in ("cuda", "tensorrt"):
            nvidia.require_gpu()
        devices = [device] if device != "auto" else list(DEVICES) if nvidia.find_gpu() else ["cpu"]
        candidates = [
            *_list_exported_candidates(path, source, devices, precisions, max(batches)),
            *_list_eager_candidates(path, source.card, devices),
        ]
    timings = []
    for backend, precision, start_runner in candidates:
        try:
            runner = start_runner()
            log.info("Timing %s on %s in %s", backend, runner.device, precision)
            for batch in batches:
                latency = _measure_latency(runner, images.take(range(batch), axis=0, mode="wrap"), seconds)
                timings.append(Timing(backend, runner.device, precision, batch, latency * 1000, batch / latency))
        except ReidkitError as error:
            log.warning("%s in %s is left out: %s", backend, precision, error)
    if not any(device in ("auto", timing.device) for timing in timings):
        raise ReidkitError(f"nothing ran on the device {device}; see 'reidkit doctor'")
    return timings


def _measure_latency(runner: Runner, images: np.ndarray, seconds: float) -> float:
    runner(images)
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(durations) < 3:
        runner(images)
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def _list_exported_candidates(
    path: Path, source: Runner, devices: list[str], precisions: Sequence[str], max_batch: int
) -> Iterator[Candidate]:
    graph, card = load_graph(path), source.card

    @cache
    def convert_graph(precision: str) -> bytes:
        return convert_precision(graph, card, precision, open_samples(None, card).calibration_images)

    def start_runner(device: str, precision: str) -> Runner:
        if device == "cpu":
            return OnnxRunner(convert_graph(precision))
        if device == "cuda":
            return CudaRunner(convert_graph(precision), replace(card, precision=precision), source.fingerprint)
        nvidia.import_tensorrt()
        return make_engine(convert_graph(precision), source, source.fingerprint, Profile(max_batch, max_batch)).start()

    for device in devices:
        for precision in precisions if card.precision == "fp32" else [card.precision]:
            yield (
                "TensorRT" if device == "tensorrt" else "ONNX Runtime",
                precision,
                partial(start_runner, device, precision),
            )


def _list_eager_candidates(path: Path, card: ModelCard, devices: list[str]) -> Iterator[Candidate]:
    """An ONNX file's network is built again from its recipe, with random weights, which take the same time."""
    if not (find_spec("torch") and find_spec("timm")) or not (path.is_dir() or "network" in card.recipe):
        return

    def start_runner(device: str, half: bool) -> Runner:
        from reidkit.networks.runner import TorchRunner
        from reidkit.networks.saved import build_network, load_network

        network = load_network(path)[0] if path.is_dir() else build_network(card, card.recipe["network"])
        return TorchRunner(network, card, device, half)

    if devices != ["cpu"]:
        yield "PyTorch", "fp16", partial(start_runner, "cuda", True)
        yield "PyTorch", "fp32", partial(start_runner, "cuda", False)
    if "cpu" in devices:
        yield "PyTorch", "fp32", partial(start_runner, "cpu", False)
