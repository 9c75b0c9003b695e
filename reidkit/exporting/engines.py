"""Models prepared for a GPU: on request, or at first use and then cached."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import onnx
from filelock import FileLock

from reidkit.errors import ReidkitError
from reidkit.exporting.graph import read_card
from reidkit.exporting.precision import convert_precision
from reidkit.exporting.samples import Samples, open_samples
from reidkit.exporting.source import load_graph
from reidkit.files import get_cache_directory
from reidkit.runtime import nvidia
from reidkit.runtime.backends import get_backend
from reidkit.runtime.card import ModelCard
from reidkit.runtime.cuda_runner import CudaRunner
from reidkit.runtime.engine_build import Profile, build_engine, describe_platform
from reidkit.runtime.engine_file import Engine
from reidkit.runtime.engine_runner import EngineRunner
from reidkit.runtime.onnx_library import import_onnxruntime
from reidkit.runtime.onnx_runner import require_cuda_provider
from reidkit.runtime.runner import Runner, choose_batch_size

log = logging.getLogger(__name__)

REFERENCE_IMAGE_COUNTS = {"embedder": 8, "inspector": 8, "detector": 3}
R = TypeVar("R", bound=Runner)


def get_default_profile(card: ModelCard) -> Profile:
    max_batch = choose_batch_size(card, "tensorrt")
    return Profile(max_batch // 4, max_batch)


def make_engine(content: bytes, source: Runner, fingerprint: str, profile: Profile) -> Engine:
    card = read_card(onnx.load_from_string(content), "the graph")
    log.info("Building the %s engine of %s with %s", card.precision, card.name, describe_platform())
    return _attach_reference(build_engine(content, profile), card, source, fingerprint, describe_platform())


def open_as_engine(path: Path, device: str, threads: int | None = None) -> EngineRunner:
    nvidia.import_tensorrt()
    nvidia.Cuda().check_context()  # A driver mismatch must fail now, and not after a long build.
    source = get_backend(path, "cpu").open(path, "cpu")
    profile = get_default_profile(source.card)

    def prepare_engine(content: bytes) -> Engine:
        return make_engine(content, source, source.fingerprint, profile)

    return _open_cached(path, source, f"{describe_platform()} {profile}", prepare_engine, Engine.start)


def open_on_cuda(path: Path, device: str, threads: int | None = None) -> CudaRunner:
    require_cuda_provider()
    source = get_backend(path, "cpu").open(path, "cpu")
    platform = f"ONNX Runtime {import_onnxruntime().__version__}, {nvidia.require_gpu().name}"

    def prepare_graph(content: bytes) -> Engine:
        card = read_card(onnx.load_from_string(content), "the graph")
        return _attach_reference(content, card, source, source.fingerprint, platform)

    def start_runner(engine: Engine) -> CudaRunner:
        engine.check_runner(runner := CudaRunner(engine.plan, engine.card, engine.fingerprint))
        return runner

    return _open_cached(path, source, platform, prepare_graph, start_runner)


def _open_bundled_samples(card: ModelCard) -> Samples:
    """The inspector takes the same crops as an embedder."""
    return open_samples(None, replace(card, kind="embedder") if card.kind == "inspector" else card)


def _attach_reference(plan: bytes, card: ModelCard, source: Runner, fingerprint: str, platform: str) -> Engine:
    """The reference outputs are always of the bundled samples, so that no user's image is stored with an engine."""
    images = _open_bundled_samples(card).parity_images[: REFERENCE_IMAGE_COUNTS[card.kind]]
    return Engine(plan, card, fingerprint, platform, images, source(images))


def _open_cached(
    path: Path, source: Runner, cache_key: str, prepare: Callable[[bytes], Engine], start: Callable[[Engine], R]
) -> R:
    """An FP32 model runs in FP16, unless `start` rejects that."""
    card, digest = source.card, hashlib.sha256(f"{source.fingerprint} {cache_key}".encode()).hexdigest()
    cache_path = get_cache_directory() / "engines" / f"{digest[:32]}.engine"
    cache_path.parent.mkdir(parents=True, exist_ok=True)

    def build_runner(precision: str) -> R:
        engine = prepare(
            convert_precision(load_graph(path), card, precision, _open_bundled_samples(card).calibration_images)
        )
        runner = start(engine)
        engine.save(cache_path)
        return runner

    with FileLock(cache_path.with_suffix(".lock")):
        if cache_path.exists():
            try:
                if (engine := Engine.read(cache_path)).fingerprint == source.fingerprint:
                    return start(engine)
            except ReidkitError as error:
                log.info("The cached engine is unusable: %s", error)
        if card.precision == "fp32":
            try:
                return build_runner("fp16")
            except ReidkitError as error:
                log.warning("%s; trying FP32", error)
        return build_runner(card.precision)
