"""The paths that need a real GPU. Run them with `pytest -m gpu`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from exporting.nets import SMALL_NETWORK_OVERRIDES, make_training_directory
from runtime import tiny

import reidkit
from reidkit.exporting.samples import open_samples
from reidkit.files import ASSETS
from reidkit.runtime import nvidia, parity
from reidkit.runtime.card import PRECISIONS
from reidkit.runtime.engine_build import Profile, build_engine
from reidkit.runtime.engine_runner import EngineRunner
from reidkit.runtime.models import get_inspector, open_model
from reidkit.runtime.onnx_runner import CUDA_PROVIDER, OnnxRunner
from reidkit.runtime.pipeline_models import Models

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not nvidia.find_gpu(), reason="needs an NVIDIA GPU")]
KINDS = ["embedder", "detector"]


@pytest.fixture
def tensorrt(monkeypatch, tmp_path):
    try:
        nvidia.import_tensorrt()
    except reidkit.ReidkitError as error:
        pytest.skip(str(error))
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "cache"))


def assert_agrees(runner, source, precision):
    images = open_samples(None, source.card).parity_images
    assert parity.find_first_fault(parity.check_parity(runner, images, source(images), precision)) is None


@pytest.mark.parametrize("recipe", SMALL_NETWORK_OVERRIDES)
def test_pytorch_on_cuda(recipe, tmp_path):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA support")
    run = make_training_directory(recipe, tmp_path, SMALL_NETWORK_OVERRIDES[recipe])
    runner = open_model(run, None)
    assert runner.device == "cuda"
    assert_agrees(runner, open_model(run, None, "cpu"), "fp32")


@pytest.mark.skipif(CUDA_PROVIDER not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu")
@pytest.mark.parametrize("name", [*KINDS, "embedder-large"])
def test_onnx_runtime_on_cuda(name, caplog):
    runner = open_model(path := ASSETS / f"{name}.onnx", None, "cuda")
    assert_agrees(runner, open_model(path, None, "cpu"), "fp16")
    assert runner.card.precision == "fp16" and "without a CUDA graph" not in caplog.text


@pytest.mark.skipif(CUDA_PROVIDER not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu")
def test_served_outputs_do_not_depend_on_the_batch():
    with Models.open(None, None, "cuda", 1) as models:
        images = open_samples(None, models.embedder.card).parity_images[:20]
        separately = np.concatenate([models.embedder(image[None])[0] for image in images])
        np.testing.assert_array_equal(models.embedder(images)[0], separately)
        assert models.client and get_inspector(models.embedder).device == "cuda"


def test_two_engines_serve_many_threads_from_cuda_graphs(tensorrt):
    sources = [OnnxRunner(content) for content in (tiny.build_embedder(), tiny.build_detector())]
    engines = [
        EngineRunner(build_engine(content, Profile(4, 16)), source.card, "")
        for content, source in zip((tiny.build_embedder(), tiny.build_detector()), sources, strict=True)
    ]

    def compare_outputs(seed):
        source, engine = sources[seed % 2], engines[seed % 2]
        images = tiny.make_images(seed % 37, source.card, seed)
        for actual, expected in zip(engine(images), source(images), strict=True):
            np.testing.assert_allclose(actual, expected, atol=0.01)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(compare_outputs, range(300)))
    assert all(len(engine.graphs) == 5 and None not in engine.graphs.values() for engine in engines)


@pytest.mark.parametrize("kind", KINDS)
def test_engines_are_built_at_first_use_and_cached(tensorrt, kind, monkeypatch):
    assert open_model(None, kind, "tensorrt").card.precision == "fp16"
    monkeypatch.delattr("reidkit.exporting.engines.build_engine")
    assert_agrees(open_model(None, kind, "tensorrt"), open_model(ASSETS / f"{kind}.onnx", kind, "cpu"), "fp16")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_an_exported_engine_of_can_runs(tensorrt, precision, tmp_path):
    run = make_training_directory("can-alexnet", tmp_path / "run", SMALL_NETWORK_OVERRIDES["can-alexnet"])
    assert reidkit.export(run, tmp_path / "can.onnx", trt=True, precision=precision).engine_checked
    assert_agrees(open_model(tmp_path / "can.engine", "embedder"), open_model(run, None, "cpu"), precision)
