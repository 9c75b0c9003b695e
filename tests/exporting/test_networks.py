"""Each kind of network is exported to ONNX in each precision, run in OpenCV, and built as a real engine."""

import numpy as np
import onnx
import pytest
from exporting.nets import SMALL_NETWORK_OVERRIDES, make_training_directory
from exporting.opencv_runner import assert_opencv_parity
from runtime import tiny
from runtime.needs import require_dependency

import reidkit
from reidkit.runtime import nvidia
from reidkit.runtime.card import INPUT_LAYOUTS, PRECISIONS
from reidkit.runtime.engine_file import Engine
from reidkit.runtime.models import open_model


@pytest.fixture(scope="module", params=SMALL_NETWORK_OVERRIDES)
def directory(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    reidkit.export(
        make_training_directory(request.param, directory / "run", SMALL_NETWORK_OVERRIDES[request.param]),
        directory / "fp32.onnx",
    )
    for precision in PRECISIONS[1:]:
        reidkit.export(directory / "fp32.onnx", directory / f"{precision}.onnx", precision=precision)
    return directory


def test_file_has_its_card_a_dynamic_batch_and_no_paths(directory):
    source, exported = open_model(directory / "run", None, "cpu"), open_model(directory / "fp32.onnx", None, "cpu")
    assert exported.card.recipe == source.card.recipe and exported.fixed_batch is None
    assert reidkit.read_model_card(directory / "run") == source.card
    assert bool(exported.card.calibration) == (exported.card.kind == "embedder")
    images = tiny.make_images(5, source.card)
    for actual, expected in zip(exported(images), source(images), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
    assert b'.py", line' not in (directory / "fp32.onnx").read_bytes()


@pytest.mark.parametrize("input_layout", INPUT_LAYOUTS)
def test_file_runs_in_opencv(directory, tmp_path, input_layout):
    reidkit.export(directory / "fp32.onnx", tmp_path / "model.onnx", input_layout=input_layout)
    assert_opencv_parity(tmp_path / "model.onnx", open_model(directory / "run", None, "cpu"))


@pytest.mark.parametrize(("precision", "element_type"), [("fp16", "FLOAT16"), ("int8", "INT8")])
def test_the_precision_is_in_the_graph(directory, precision, element_type):
    model = onnx.load(directory / f"{precision}.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert any(
        tensor.data_type == getattr(onnx.TensorProto, element_type) and len(tensor.dims) > 1
        for tensor in model.graph.initializer
    )
    assert (directory / f"{precision}.onnx").stat().st_size < 0.6 * (directory / "fp32.onnx").stat().st_size


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_real_engine_is_built(directory, precision, monkeypatch):
    require_dependency("tensorrt_rtx")
    monkeypatch.setenv("REIDKIT_CACHE", str(directory / "cache"))
    path = directory / f"{precision}.onnx"
    result = reidkit.export(path, path, trt=True)
    engine = Engine.read(path.with_suffix(".engine"))
    assert engine.card.precision == precision and len(engine.plan) > 100_000
    assert reidkit.read_model_card(path.with_suffix(".engine")) == result.card
    assert result.engine_checked == bool(nvidia.find_gpu())
