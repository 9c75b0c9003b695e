"""Running a TensorRT engine: pinned buffers made once, its own stream, and a CUDA graph per batch size."""

import ctypes
import logging
import math
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.runtime import nvidia
from reidkit.runtime.card import INPUT, OUTPUTS, ModelCard
from reidkit.runtime.nvidia import check_result
from reidkit.runtime.runner import run_in_batches

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Buffer:
    """Pinned host memory and device memory for the largest batch of one tensor."""

    host: np.ndarray
    address: int


class EngineRunner:
    """Batches are rounded up to a power of two, so that a few graphs serve every size.

    A graph holds the state of the context that it was captured from, so each size has a context of its own.
    Only one runs at a time, and they share their buffers and scratch memory.
    """

    device = "tensorrt"

    def __init__(self, engine: bytes, card: ModelCard, fingerprint: str) -> None:
        self.card, self.fingerprint = card, fingerprint
        self._trt, self._cuda = nvidia.import_tensorrt(), nvidia.Cuda()
        self._lock = threading.Lock()
        self._resources: list[tuple[str, Any]] = []
        weakref.finalize(self, _release_resources, self._cuda, self._resources).atexit = False

        self._stream = self._acquire(
            "cudaStreamDestroy", "cudaStreamCreateWithFlags", self._cuda.api.cudaStreamNonBlocking
        )
        self._runtime = self._trt.Runtime(nvidia.get_logger(self._trt))
        self._engine = check_result(self._runtime.deserialize_cuda_engine(engine), "load the engine")
        shape = tuple(self._engine.get_tensor_shape(INPUT))
        self._is_fixed = shape[0] > 0
        self.max_batch: int = shape[0] if self._is_fixed else self._engine.get_tensor_profile_shape(INPUT, 0)[2][0]
        self._scratch_size = self._engine.device_memory_size_v2
        self._scratch = self._acquire("cudaFree", "cudaMalloc", max(self._scratch_size, 1))
        self._context_config = self._create_context_config()
        self._contexts: dict[int, Any] = {}
        self.graphs: dict[int, Any] = {}
        """Batch size -> CUDA graph, or None where TensorRT's work cannot be captured."""

        largest_context = self._get_context(self.max_batch)
        self._buffers = {
            name: self._allocate_buffer(
                tuple(largest_context.get_tensor_shape(name)), np.uint8 if name == INPUT else np.float32
            )
            for name in (INPUT, *OUTPUTS[card.kind])
        }

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return run_in_batches(self._run_batch, images, self.card, self.max_batch)

    def _run_batch(self, images: np.ndarray) -> list[np.ndarray]:
        image_count = len(images)
        size = self.max_batch if self._is_fixed else min(1 << (image_count - 1).bit_length(), self.max_batch)
        input_buffer, *outputs = self._buffers.values()
        copy_kinds = self._cuda.api.cudaMemcpyKind
        with self._lock:
            if size not in self.graphs:
                self.graphs[size] = self._capture_graph(size)
            input_buffer.host[:image_count] = images
            self._copy_async(
                input_buffer.address, input_buffer.host.ctypes.data, images.nbytes, copy_kinds.cudaMemcpyHostToDevice
            )
            if self.graphs[size] is None:
                self._enqueue(size)
            else:
                self._cuda("cudaGraphLaunch", self.graphs[size], self._stream)
            for buffer in outputs:
                self._copy_async(
                    buffer.host.ctypes.data,
                    buffer.address,
                    buffer.host[:image_count].nbytes,
                    copy_kinds.cudaMemcpyDeviceToHost,
                )
            self._cuda("cudaStreamSynchronize", self._stream)
            return [buffer.host[:image_count].copy() for buffer in outputs]

    def _copy_async(self, destination: int, source: int, size: int, kind: Any) -> None:
        self._cuda("cudaMemcpyAsync", destination, source, size, kind, self._stream)

    def _enqueue(self, size: int) -> None:
        check_result(self._contexts[size].execute_async_v3(int(self._stream)), "run the engine")

    def _capture_graph(self, size: int) -> Any:
        context = self._get_context(size)
        for name, buffer in self._buffers.items():
            check_result(context.set_tensor_address(name, buffer.address), f"bind {name}")
        # The first run finishes the context's set-up, which a capture must not contain.
        self._enqueue(size)
        self._cuda("cudaStreamSynchronize", self._stream)
        if nvidia.is_rtx() and not context.is_stream_capturable(int(self._stream)):
            log.warning("%s runs batches of %d without a CUDA graph: it cannot be captured", self.card.name, size)
            return None
        mode = self._cuda.api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        self._cuda("cudaStreamBeginCapture", self._stream, mode)
        try:
            try:
                self._enqueue(size)
            finally:
                graph = self._acquire("cudaGraphDestroy", "cudaStreamEndCapture", self._stream)
            return self._acquire("cudaGraphExecDestroy", "cudaGraphInstantiate", graph, 0)
        except ReidkitError as error:
            self._cuda.api.cudaGetLastError()  # Clears the error.
            log.warning("%s runs batches of %d without a CUDA graph: %s", self.card.name, size, error)
            return None

    def _create_context_config(self) -> Any:
        shared_scratch = self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if not nvidia.is_rtx():
            return shared_scratch
        config = check_result(self._engine.create_runtime_config(), "create a runtime config")
        config.set_execution_context_allocation_strategy(shared_scratch)
        # By default TensorRT-RTX starts on slow fallback kernels, which a captured graph would never replace.
        eager = self._trt.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = eager
        self._kernel_cache = check_result(config.create_runtime_cache(), "create a kernel cache")
        check_result(config.set_runtime_cache(self._kernel_cache), "use the kernel cache")
        return config

    def _get_context(self, size: int) -> Any:
        if size not in self._contexts:
            context = check_result(self._engine.create_execution_context(self._context_config), "create a context")
            context.set_device_memory(self._scratch, self._scratch_size)
            shape = (size, self.card.height, self.card.width, 3)
            check_result(context.set_input_shape(INPUT, shape), f"take an input of shape {shape}")
            self._contexts[size] = context
        return self._contexts[size]

    def _allocate_buffer(self, shape: tuple[int, ...], dtype: type) -> _Buffer:
        if min(shape, default=0) < 1:
            raise ReidkitError(f"{self.card.name}: the engine's outputs have no fixed size")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        pinned = self._acquire("cudaFreeHost", "cudaHostAlloc", size, self._cuda.api.cudaHostAllocDefault)
        address = self._acquire("cudaFree", "cudaMalloc", size)
        self._cuda("cudaMemsetAsync", address, 0, size, self._stream)
        host = np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(pinned))
        return _Buffer(host.view(dtype).reshape(shape), address)

    def _acquire(self, release: str, create: str, *arguments: Any) -> Any:
        handle = self._cuda(create, *arguments)
        self._resources.append((release, handle))
        return handle


def _release_resources(cuda: nvidia.Cuda, resources: list[tuple[str, Any]]) -> None:
    for release, handle in reversed(resources):
        try:
            cuda(release, handle)
        except ReidkitError as error:
            log.warning("%s", error)
