"""Opening a model of any form on the best device."""

import logging
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from reidkit.errors import ReidkitError, UsageError
from reidkit.files import ASSETS, compute_sha256
from reidkit.runtime import nvidia
from reidkit.runtime.backends import CHOICES, GPU_DEVICES, get_backend
from reidkit.runtime.batching import DynamicBatcher
from reidkit.runtime.bundled import locate_model, normalize_model
from reidkit.runtime.card import Kind, ModelCard
from reidkit.runtime.inspectors import NO_INSPECTOR, InspectedEmbedder, NullInspector, normalize_inspector
from reidkit.runtime.onnx_runner import OnnxWindowRunner
from reidkit.runtime.runner import Runner
from reidkit.runtime.server.client import RemoteRunner
from reidkit.runtime.server.protocol import ModelPaths

log = logging.getLogger(__name__)
_inspector_lock, _log_lock = threading.Lock(), threading.Lock()
_logged_messages: set[str] = set()

Model = Path | str | None
"""A training directory, an ONNX file, an engine, the name of a bundled embedder, or None for the default."""


def resolve_model_path(model: Model, kind: Kind | None = None) -> Path:
    if not isinstance(model, Path | str | None):
        raise UsageError(f"expected the path of the {kind or 'model'}, got {type(model).__name__}")
    path = locate_model(model) if model is not None else ASSETS / f"{kind or 'embedder'}.onnx"
    if not path.exists():
        raise UsageError(f"{path}: no such model")
    if path.is_file() and path.suffix.lower() in (".safetensors", ".pt", ".pth"):
        raise UsageError(f"{path}: these are bare weights; give a training directory, or export it to ONNX first")
    return path


def is_engine(path: Path) -> bool:
    return path.suffix.lower() == ".engine" and path.is_file()


def check_device(device: str) -> str:
    if device not in CHOICES:
        raise UsageError(f"unknown device {device!r}; choose from {', '.join(CHOICES)}")
    return device


def open_model(model: Model, kind: Kind | None, device: str = "auto", threads: int | None = None) -> Runner:
    """Open a model in this process. A `device` other than auto that does not work is an error.

    On a GPU, calls from several threads share batches.
    """
    path = resolve_model_path(model, kind)
    check_device(device)
    if is_engine(path):
        runner = _open_engine(path, kind, device)
    else:
        runner = _open_on_cpu(path, threads, use_int8=model is None and kind == "detector")
        _require_kind(path, runner.card, kind)
        if device == "auto":
            runner = _open_on_fastest_gpu(path) or runner
        elif device != "cpu":
            try:
                runner = _open_on_gpu(path, device)
            except ReidkitError as error:
                raise ReidkitError(f"cannot use the device {device}: {error}; see 'reidkit doctor'") from None
    return runner if runner.device == "cpu" else DynamicBatcher(runner)


def get_inspector(embedder: Runner) -> Runner:
    """The crop inspector of `embedder`: its own, or else the bundled one on the same device."""
    if isinstance(embedder, RemoteRunner | InspectedEmbedder):
        return embedder.inspector
    with _inspector_lock:  # `cache` alone lets concurrent first calls open one each.
        return _open_inspector(embedder.device)


def attach_inspector(embedder: Runner, inspector: Model) -> Runner:
    """`embedder` with the crop inspector at the path `inspector`, with `NO_INSPECTOR`, or for None the bundled one."""
    if (path := normalize_inspector(inspector)) is None:
        return embedder
    if path == NO_INSPECTOR:
        return InspectedEmbedder(embedder, NullInspector())
    if not Path(path).exists():
        raise UsageError(f"{inspector}: no such model; inspector must be a path or {NO_INSPECTOR!r}")
    runner = _load_inspector(path, embedder.device)
    (findings,) = runner(np.zeros((1, runner.card.height, runner.card.width, 3), np.uint8))
    if findings.shape != (1, 3):
        raise UsageError(f"{inspector}: an inspector's output must have the shape (N, 3), got {findings.shape}")
    return InspectedEmbedder(embedder, runner)


@cache
def _open_inspector(device: str) -> Runner:
    return _load_inspector(None, device)


def _load_inspector(path: Model, device: str) -> Runner:
    try:
        return open_model(path, "inspector", device, threads=1)
    except ReidkitError as error:  # An embedder may run on cuda through PyTorch, which the inspector cannot use.
        if device == "cpu":
            raise
        log.info("The crop inspector runs on the CPU: %s", error)
        return open_model(path, "inspector", "cpu", threads=1)


def resolve_model_paths(detector: Model, model: Model, inspector: Model) -> ModelPaths:
    resolve_model_path(detector, "detector"), resolve_model_path(model, "embedder")
    detector_path, embedder_path = (None if path is None else normalize_model(path) for path in (detector, model))
    return ModelPaths(detector_path, embedder_path, normalize_inspector(inspector))


def find_stored_model(path: str | None, kind: Kind) -> str | None:
    """A run's stored `path`, or with a warning None, the bundled model, if that file no longer exists."""
    if path is None or path == NO_INSPECTOR or locate_model(path).exists():
        return path
    log.warning("the run's %s is no longer at %s, so the bundled one is used", kind, path)
    return None


def get_model_settings(paths: ModelPaths, embedder: Runner, detector: Runner | None) -> dict[str, Any]:
    """The fields of a run's settings that describe its models. `detector` is None if none has been used."""
    inspector = None if paths.inspector == NO_INSPECTOR else get_inspector(embedder)
    cards = [runner.card for runner in (detector, embedder, inspector) if runner]
    return {
        "model": paths.embedder and str(paths.embedder),
        "detector": paths.detector and str(paths.detector),
        "inspector": paths.inspector,
        "model_terms": [{"kind": card.kind, "name": card.name, "terms": card.terms} for card in cards],
        "model_name": embedder.card.name,
        "model_fingerprint": embedder.fingerprint,
        "calibration": embedder.card.calibration,
    }


def _open_on_cpu(path: Path, threads: int | None, use_int8: bool) -> Runner:
    """The bundled detector has an INT8 copy, which takes its fingerprint as an engine does."""
    if not use_int8:
        return get_backend(path, "cpu").open(path, "cpu", threads)
    runner = OnnxWindowRunner(path.with_stem(f"{path.stem}-cpu"), threads)
    runner.fingerprint = compute_sha256(path)
    return runner


def _open_on_fastest_gpu(path: Path) -> Runner | None:
    """Logs why each faster device is not used."""
    reasons = [fault] if not nvidia.find_gpu() and (fault := nvidia.diagnose_driver()) else []
    for device in GPU_DEVICES if nvidia.find_gpu() else ():
        try:
            if get_backend(path, device).is_automatic:
                runner = _open_on_gpu(path, device)
                for reason in reasons:
                    _log_once(logging.INFO, f"Not using {reason}")
                return runner
        except ReidkitError as error:
            reasons.append(f"{device}: {error}")
    for reason in reasons:
        _log_once(logging.WARNING, f"running on the CPU, and not on the GPU: {reason}")
    return None


def _log_once(level: int, message: str) -> None:
    with _log_lock:  # The detector and the embedder may load concurrently.
        if message not in _logged_messages:
            _logged_messages.add(message)
            log.log(level, "%s", message)


def _open_on_gpu(path: Path, device: str) -> Runner:
    nvidia.require_gpu()
    return get_backend(path, device).open(path, device)


def _open_engine(path: Path, kind: Kind | None, device: str) -> Runner:
    from reidkit.runtime.engine_file import Engine

    if device not in ("auto", "tensorrt"):
        raise UsageError(f"{path}: an engine runs only on tensorrt; for {device}, give the ONNX file beside it")
    engine = Engine.read(path)
    _require_kind(path, engine.card, kind)
    try:
        nvidia.require_gpu()
        return engine.start()
    except ReidkitError as error:
        raise ReidkitError(f"{path}: {error}") from None


def _require_kind(path: Path, card: ModelCard, kind: Kind | None) -> None:
    if kind and card.kind != kind:
        names = {"embedder": "an embedder", "detector": "a detector", "inspector": "the crop inspector"}
        raise UsageError(f"{path}: this is {names[card.kind]}, and {names[kind]} is needed here")
