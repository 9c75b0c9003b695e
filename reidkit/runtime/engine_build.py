"""Building a TensorRT engine from an ONNX graph, alike on TensorRT 10.3 to 11 and TensorRT-RTX."""

import hashlib
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.files import get_cache_directory, write_atomically
from reidkit.runtime import nvidia
from reidkit.runtime.nvidia import check_result


@dataclass(frozen=True)
class Profile:
    optimal_batch: int
    """The batch size that TensorRT tunes for."""
    max_batch: int
    workspace_mb: int = 2048


def describe_platform() -> str:
    """The TensorRT version, operating system and GPU that an engine requires."""
    gpu = nvidia.find_gpu()
    hardware = f"{gpu.name} ({gpu.capability})" if gpu else "no GPU"
    return f"{nvidia.get_tensorrt_version()}, {platform.system()} {platform.machine()}, {hardware}"


def build_engine(graph: bytes, profile: Profile) -> bytes:
    """The network is strongly typed: each layer runs in the precision that the graph gives it."""
    trt = nvidia.import_tensorrt()
    if not nvidia.find_gpu() and not nvidia.is_rtx():
        raise ReidkitError("TensorRT needs a GPU to build an engine; build it on the box that will run it")
    logger = nvidia.get_logger(trt)
    try:
        builder = trt.Builder(logger)
    except TypeError:  # The bindings raise this when CUDA does not start.
        builder = None
    check_result(builder, "start")
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = check_result(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        raise ReidkitError(f"TensorRT cannot read the graph: {parser.get_error(0).desc()}")

    config = check_result(builder.create_builder_config(), "create a builder config")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, profile.workspace_mb << 20)
    if nvidia.is_rtx():  # Otherwise it may allocate memory as it runs, which a CUDA graph cannot capture.
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    if nvidia.is_rtx() and nvidia.find_gpu():  # Its default leaves out Turing cards.
        config.num_compute_capabilities = 1
        check_result(config.set_compute_capability(trt.ComputeCapability.CURRENT, 0), "build for this GPU")
    model_input = network.get_input(0)
    batch, *image_shape = model_input.shape
    if batch < 0:
        optimization_profile = builder.create_optimization_profile()
        optimization_profile.set_shape(
            model_input.name,
            (1, *image_shape),
            (profile.optimal_batch, *image_shape),
            (profile.max_batch, *image_shape),
        )
        check_result(config.add_optimization_profile(optimization_profile) >= 0, "accept the batch sizes")

    with nullcontext() if nvidia.is_rtx() else _use_timing_cache(config):
        return bytes(check_result(builder.build_serialized_network(network, config), "build the engine"))


@contextmanager
def _use_timing_cache(config: Any) -> Iterator[None]:
    """Persists TensorRT's layer timings, so that later builds on this machine are faster."""
    path = (
        get_cache_directory() / "engines" / f"{hashlib.sha256(describe_platform().encode()).hexdigest()[:16]}.timings"
    )
    cache = config.create_timing_cache(path.read_bytes() if path.exists() else b"")
    if cache is None or not config.set_timing_cache(cache, False):  # The file is damaged.
        cache = check_result(config.create_timing_cache(b""), "create a timing cache")
        check_result(config.set_timing_cache(cache, False), "use the timing cache")
    yield
    with write_atomically(path) as partial_path:
        partial_path.write_bytes(bytes(check_result(cache.serialize(), "store the timing cache")))
