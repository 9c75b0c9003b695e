"""Doubles for the CUDA and TensorRT calls. Memory is real, work waits for its stream, and ONNX Runtime computes."""

import ctypes
import enum
import json
import sys
import types
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from reidkit.files import get_cache_directory
from reidkit.runtime import nvidia
from reidkit.runtime.server import process

Status = enum.IntEnum("Status", {"cudaSuccess": 0, "cudaErrorUnknown": 999})
OK = Status.cudaSuccess


class Cudart:
    cudaStreamNonBlocking, cudaHostAllocDefault = 1, 0
    cudaMemcpyKind = enum.Enum("cudaMemcpyKind", ["cudaMemcpyHostToDevice", "cudaMemcpyDeviceToHost"])
    cudaStreamCaptureMode = enum.Enum("cudaStreamCaptureMode", ["cudaStreamCaptureModeThreadLocal"])

    def __init__(self):
        self.host, self.device, self.streams, self.captures = {}, {}, {}, {}

    def _allocate(self, pool, size):
        block = np.full(size, 0xAB, np.uint8)
        pool[block.ctypes.data] = block
        return OK, block.ctypes.data

    def enqueue(self, stream, work):
        self.captures.get(stream, self.streams[stream]).append(work)
        return (OK,)

    def cudaMalloc(self, size):
        return self._allocate(self.device, size)

    def cudaHostAlloc(self, size, flags):
        return self._allocate(self.host, size)

    def cudaFree(self, address):
        self.device.pop(address, None)
        return (OK,)

    def cudaFreeHost(self, address):
        self.host.pop(address, None)
        return (OK,)

    def cudaStreamCreateWithFlags(self, flags):
        self.streams[stream := max(self.streams, default=0) + 1] = []
        return OK, stream

    def cudaStreamDestroy(self, stream):
        del self.streams[stream]
        return (OK,)

    def cudaMemsetAsync(self, address, value, size, stream):
        return self.enqueue(stream, lambda: ctypes.memset(address, value, size))

    def cudaMemcpyAsync(self, destination, source, size, item_type, stream):
        pools = (self.device, self.host) if item_type.name.endswith("ToDevice") else (self.host, self.device)
        assert size <= min(len(pools[0][destination]), len(pools[1][source]))
        return self.enqueue(stream, lambda: ctypes.memmove(destination, source, size))

    def cudaStreamSynchronize(self, stream):
        assert stream not in self.captures
        while self.streams[stream]:
            self.streams[stream].pop(0)()
        return (OK,)

    def cudaStreamBeginCapture(self, stream, mode):
        self.captures[stream] = []
        return (OK,)

    def cudaStreamEndCapture(self, stream):
        return OK, self.captures.pop(stream)

    def cudaGraphInstantiate(self, graph, flags):
        return OK, tuple(graph)

    def cudaGraphLaunch(self, graph, stream):
        return self.enqueue(stream, lambda: [work() for work in graph])

    def cudaGraphDestroy(self, graph):
        return (OK,)

    def cudaGraphExecDestroy(self, graph):
        return (OK,)

    def cudaGetLastError(self):
        return (OK,)


class Gpu:
    """Installs the doubles. `calls` lists the calls to them, and a name in `failing` reports failure."""

    def __init__(self, monkeypatch, cache: Path, rtx: bool = False):
        self.calls, self.failing = [], set()
        self.transform_outputs = lambda outputs: outputs
        self.name = "Test GPU"
        self.cudart = Cudart()
        self.tensorrt = _create_tensorrt_module(self, "tensorrt_rtx" if rtx else "tensorrt")
        monkeypatch.setenv("REIDKIT_CACHE", str(cache))
        monkeypatch.setattr(nvidia, "find_gpu", lambda: nvidia.Gpu(self.name, "8.9"))
        monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", self.wrap_object(self.cudart, "cudart"))
        monkeypatch.setitem(sys.modules, "tensorrt", None)
        monkeypatch.setitem(sys.modules, self.tensorrt.__name__, self.wrap_object(self.tensorrt, "trt"))

    def count(self, name):
        return sum(call[1] == name for call in self.calls)

    def wrap_object(self, target, owner=None):
        gpu, owner = self, owner or type(target).__name__

        class RecordingProxy:
            def __setattr__(self, name, value):
                gpu.calls.append((owner, name, None))
                setattr(target, name, value)

            def __getattr__(self, name):
                value = getattr(target, name)
                if not isinstance(value, types.MethodType | types.FunctionType):
                    if not name.startswith("__"):
                        gpu.calls.append((owner, name, None))
                    return value

                def call(*arguments):
                    gpu.calls.append((owner, name, arguments))
                    if name in gpu.failing:
                        return (Status.cudaErrorUnknown, None) if owner == "cudart" else None
                    return value(*arguments)

                return call

        RecordingProxy.__name__ = owner
        return RecordingProxy()


def open_runners(config):
    """An inference server's opener that installs the doubles first, and logs each start in the cache directory."""
    Gpu(pytest.MonkeyPatch(), get_cache_directory())
    runners = process.open_runners(config)
    with (get_cache_directory() / "starts").open("a") as file:
        print(*(runner.device for runner in runners), file=file)
    return runners


ENUMS = {
    "BuilderFlag": ["REQUIRE_USER_ALLOCATION"],
    "NetworkDefinitionCreationFlag": ["STRONGLY_TYPED"],
    "MemoryPoolType": ["WORKSPACE"],
    "ExecutionContextAllocationStrategy": ["USER_MANAGED"],
    "ComputeCapability": ["CURRENT"],
    "DynamicShapesKernelSpecializationStrategy": ["EAGER"],
}


def _create_tensorrt_module(gpu, name):
    wrap_object = gpu.wrap_object

    def create_session(graph):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def get_shape(tensor):
        return tuple(size if isinstance(size, int) else -1 for size in tensor.shape)

    class ILogger:
        Severity = enum.Enum("Severity", ["ERROR", "INTERNAL_ERROR"])

    class ITensor(types.SimpleNamespace):
        pass

    class INetworkDefinition:
        def get_input(self, index):
            tensor = create_session(self.graph).get_inputs()[index]
            return wrap_object(ITensor(name=tensor.name, shape=get_shape(tensor)))

    class ParserError:
        def desc(self):
            return "an unknown operator"

    class OnnxParser:
        def __init__(self, network, logger):
            self.network = network

        def parse(self, graph):
            networks[self.network].graph = graph
            return True

        def get_error(self, index):
            return wrap_object(ParserError())

    class IOptimizationProfile:
        def set_shape(self, name, min_shape, optimal_shape, max_shape):
            assert 1 == min_shape[0] <= optimal_shape[0] <= max_shape[0]
            shapes[:] = min_shape, optimal_shape, max_shape

    class ITimingCache:
        def serialize(self):
            return b"timings"

    class IBuilderConfig:
        def set_flag(self, flag):
            assert name == "tensorrt_rtx"

        def set_memory_pool_limit(self, pool, size):
            assert size >= 1 << 20

        def set_compute_capability(self, capability, index):
            return index < self.num_compute_capabilities

        def add_optimization_profile(self, profile):
            return 0

        def create_timing_cache(self, content):
            return wrap_object(ITimingCache()) if content in (b"", b"timings") else None

        def set_timing_cache(self, cache, ignore_mismatch):
            return True

    class Builder:
        def __init__(self, logger):
            shapes.clear()

        def create_network(self, flags):
            assert flags == 1 << module.NetworkDefinitionCreationFlag.STRONGLY_TYPED
            proxy = wrap_object(network := INetworkDefinition())
            networks[proxy] = network
            return proxy

        def create_builder_config(self):
            return wrap_object(IBuilderConfig())

        def create_optimization_profile(self):
            return wrap_object(IOptimizationProfile())

        def build_serialized_network(self, network, config):
            return json.dumps([gpu.name, shapes]).encode() + b"\n" + networks[network].graph

    class IExecutionContext:
        def __init__(self, engine):
            self.engine, self.addresses, self.shape, self.scratch = engine, {}, None, None

        def set_device_memory(self, address, size):
            self.scratch = gpu.cudart.device[address][:size]

        def set_input_shape(self, name, shape):
            assert self.shape is None, "a new shape would invalidate the graph captured from this context"
            self.shape = shape
            if not self.engine.shapes:
                return shape == self.engine.get_tensor_shape(name)
            return 1 <= shape[0] <= self.engine.shapes[2][0]

        def get_tensor_shape(self, name):
            if name == "images":
                return self.shape
            return self.engine.session.run([name], {"images": np.zeros(self.shape, np.uint8)})[0].shape

        def set_tensor_address(self, name, address):
            self.addresses[name] = address
            return True

        def is_stream_capturable(self, stream):
            return True

        def execute_async_v3(self, stream):
            assert len(self.scratch) == self.engine.device_memory_size_v2
            memory = {name: gpu.cudart.device[address] for name, address in self.addresses.items()}

            def work():
                images = memory["images"][: np.prod(self.shape)].reshape(self.shape)
                outputs = gpu.transform_outputs(self.engine.session.run(None, {"images": images}))
                for tensor, output in zip(self.engine.session.get_outputs(), outputs, strict=True):
                    memory[tensor.name][: output.nbytes] = np.frombuffer(output.tobytes(), np.uint8)

            gpu.cudart.enqueue(stream, work)
            return True

    class IRuntimeCache:
        pass

    class IRuntimeConfig:
        def set_execution_context_allocation_strategy(self, strategy):
            pass

        def create_runtime_cache(self):
            return wrap_object(IRuntimeCache())

        def set_runtime_cache(self, cache):
            return True

    class ICudaEngine:
        device_memory_size_v2 = 1024

        def __init__(self, shapes, graph):
            self.shapes, self.session = shapes, create_session(graph)

        def get_tensor_shape(self, name):
            return get_shape(self.session.get_inputs()[0])

        def get_tensor_profile_shape(self, name, profile):
            return self.shapes

        def create_runtime_config(self):
            return wrap_object(IRuntimeConfig())

        def create_execution_context(self, settings):
            return wrap_object(IExecutionContext(self))

    class Runtime:
        def __init__(self, logger):
            pass

        def deserialize_cuda_engine(self, plan):
            header, _, graph = plan.partition(b"\n")
            built_on, shapes = json.loads(header)
            return wrap_object(ICudaEngine(shapes, graph)) if built_on == gpu.name else None

    networks, shapes = {}, []
    module = types.SimpleNamespace(__name__=name, __version__="10.3.0", ILogger=ILogger)
    for item_type in (Builder, OnnxParser, Runtime):
        setattr(module, item_type.__name__, lambda *arguments, item_type=item_type: wrap_object(item_type(*arguments)))
    for item_type, members in ENUMS.items():
        setattr(module, item_type, enum.IntEnum(item_type, members))
    return module
