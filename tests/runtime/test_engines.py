import gc
import json
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from footage import DEMO_GALLERY, write_demo_excerpt
from runtime import doubles, tiny

import reidkit
from reidkit.errors import ReidkitError, UsageError
from reidkit.runtime import nvidia
from reidkit.runtime.engine_build import Profile, build_engine
from reidkit.runtime.engine_runner import EngineRunner
from reidkit.runtime.models import open_model
from reidkit.runtime.onnx_runner import OnnxRunner


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    return doubles.Gpu(monkeypatch, tmp_path / "cache")


@pytest.fixture
def model(tmp_path):
    (tmp_path / "source.onnx").write_bytes(tiny.build_embedder())
    return tmp_path / "source.onnx"


def create_runners(content, max_batch=6):
    source = OnnxRunner(content, threads=1)
    return source, EngineRunner(build_engine(content, Profile(2, max_batch)), source.card, source.fingerprint)


def assert_same(source, engine, count, seed=0):
    images = tiny.make_images(count, source.card, seed)
    for actual, expected in zip(engine(images), source(images), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    "content",
    [tiny.build_embedder(), tiny.build_embedder(batch=4), tiny.build_detector()],
    ids=["free", "fixed", "detector"],
)
def test_every_batch_size_gives_the_sources_outputs_from_buffers_made_once(gpu, content):
    source, engine = create_runners(content)
    allocations = gpu.count("cudaMalloc"), gpu.count("cudaHostAlloc")
    for seed, count in enumerate([6, 1, 0, 3, 5, 2, 17, 1, 4]):
        assert_same(source, engine, count, seed)
    assert (gpu.count("cudaMalloc"), gpu.count("cudaHostAlloc")) == allocations
    assert sorted(engine.graphs) == ([4] if source.fixed_batch else [1, 2, 4, 6])
    assert gpu.count("execute_async_v3") == 2 * len(engine.graphs)


def test_outputs_outlive_the_next_call_and_memory_is_freed(gpu):
    source, engine = create_runners(tiny.build_embedder())
    images = tiny.make_images(2, source.card)
    first = engine(images)
    engine(255 - images)
    del engine
    gc.collect()
    np.testing.assert_allclose(first[0], source(images)[0], atol=1e-5)
    assert not (gpu.cudart.host or gpu.cudart.device or gpu.cudart.streams)


def test_threads_get_their_own_outputs(gpu):
    source, engine = create_runners(tiny.build_embedder())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: assert_same(source, engine, seed % 9, seed), range(100)))


@pytest.mark.parametrize(
    "call",
    """create_network parse create_builder_config build_serialized_network deserialize_cuda_engine
    create_execution_context set_input_shape set_tensor_address execute_async_v3 cudaStreamCreateWithFlags cudaMalloc
    cudaHostAlloc cudaMemsetAsync cudaMemcpyAsync cudaStreamBeginCapture cudaGraphLaunch
    cudaStreamSynchronize""".split(),  # noqa: SIM905
)
def test_a_failed_call_raises(gpu, call):
    gpu.failing.add(call)
    with pytest.raises(ReidkitError, match=call if call.startswith("cuda") else "TensorRT c"):
        assert_same(*create_runners(tiny.build_embedder()), 2)


def test_work_that_cannot_be_captured_still_runs(gpu, caplog):
    gpu.failing.add("cudaGraphInstantiate")
    source, engine = create_runners(tiny.build_embedder())
    assert_same(source, engine, 2)
    assert engine.graphs == {2: None} and "without a CUDA graph" in caplog.text


def test_an_engine_is_built_once_for_each_model_gpu_and_version(gpu, model, tmp_path):
    def count_builds():
        before = gpu.count("build_serialized_network")
        runner = open_model(model, "embedder", "tensorrt")
        assert (runner.device, runner.card.precision) == ("tensorrt", "fp16")
        assert runner.fingerprint == OnnxRunner(model).fingerprint
        return gpu.count("build_serialized_network") - before

    assert [count_builds(), count_builds()] == [1, 0]
    model.write_bytes(tiny.build_embedder(seed=5))
    assert [count_builds(), count_builds()] == [1, 0]
    assert ("IBuilderConfig", "create_timing_cache", (b"timings",)) in gpu.calls
    gpu.name = "Another GPU"
    assert count_builds() == 1
    gpu.tensorrt.__version__ = "11.4.0"
    assert count_builds() == 1
    for path in (tmp_path / "cache" / "engines").iterdir():
        path.write_bytes(path.read_bytes()[:5])
    assert [count_builds(), count_builds()] == [1, 0]


def test_auto_takes_the_best_device_that_works_and_says_why_not_a_better(gpu, model, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "reidkit")
    assert open_model(model, None).device == "tensorrt"
    gpu.transform_outputs = lambda outputs: [-outputs[0]]
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [])
    assert open_model(model, None).device == "cpu"
    assert "differs from its source" in caplog.text
    with pytest.raises(ReidkitError, match="differs from its source"):
        open_model(model, None, "tensorrt")


def test_an_exported_engine_is_checked_at_export_and_at_each_load(gpu, model, tmp_path):
    exported = reidkit.export(model, tmp_path / "out.onnx", trt=True, target="t4-l4")
    assert exported.engine_checked and {row.device for row in exported.parity} == {"cpu", "tensorrt"}
    assert [call[2][3][0] for call in gpu.calls if call[1] == "set_shape"] == [128]
    runner = open_model(tmp_path / "out.engine", "embedder")
    assert (runner.card, runner.fingerprint) == (exported.card, OnnxRunner(tmp_path / "out.onnx").fingerprint)
    assert {timing.backend for timing in reidkit.bench(tmp_path / "out.engine", seconds=0)} == {"TensorRT"}

    gpu.transform_outputs = lambda outputs: [np.roll(outputs[0], 1, axis=1)]
    with pytest.raises(ReidkitError, match="differs from its source"):
        open_model(tmp_path / "out.engine", "embedder")
    with pytest.raises(ReidkitError, match="no engine was written"):
        reidkit.export(model, tmp_path / "bad.onnx", trt=True)
    assert [path.name for path in tmp_path.glob("*bad*")] == ["bad.onnx"]


def test_an_engine_is_built_only_on_its_target(gpu, model, tmp_path):
    with pytest.raises(ReidkitError, match="Jetson Orin must be built on that box"):
        reidkit.export(model, tmp_path / "out.onnx", trt=True, target="jetson-orin")
    assert [path.name for path in tmp_path.glob("out*")] == ["out.onnx"]


def test_unusable_engines_are_named(gpu, model, tmp_path, monkeypatch):
    _, engine, sidecar_path = reidkit.export(model, tmp_path / "out.onnx", trt=True).files

    def assert_refused(pattern, error_type=ReidkitError, device="auto"):
        with pytest.raises(error_type, match=rf"out\.engine.*{pattern}"):
            open_model(engine, None, device)

    assert_refused("only on tensorrt", UsageError, "cpu")
    gpu.name = "Another GPU"
    assert_refused("built with TensorRT 10.3.0.*Test GPU")
    monkeypatch.setattr(nvidia, "find_gpu", lambda: None)
    assert_refused("no NVIDIA GPU")
    engine.write_bytes(b"another")
    assert_refused("belongs to another engine")
    np.savez(sidecar_path, about=json.dumps({"format": 99}))
    assert_refused("upgrade reidkit")
    sidecar_path.write_bytes(sidecar_path.read_bytes()[:40])
    assert_refused("damaged")
    sidecar_path.unlink()
    assert_refused("side file")


def test_workers_share_one_servers_engines(tmp_path, monkeypatch):
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("REIDKIT_INFERENCE_SERVER", "runtime.doubles:open_runners")
    for name in ("a.mp4", "b.mp4"):
        write_demo_excerpt(tmp_path / "videos" / name, 24, 16)
    run = reidkit.match(tmp_path / "videos", DEMO_GALLERY, tmp_path / "run", device="tensorrt", workers=2)
    first, second = (sorted(x.person for x in run.sightings if x.video == name) for name in ("a.mp4", "b.mp4"))
    assert first and first == second
    assert len(list((tmp_path / "cache" / "engines").glob("*.engine"))) == 3
    assert (tmp_path / "cache" / "starts").read_text() == "tensorrt tensorrt tensorrt\n"
