import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image
from runtime import tiny

import reidkit
from reidkit.api.export import ExportError
from reidkit.cli import bench, doctor, export
from reidkit.errors import UsageError
from reidkit.exporting import precision
from reidkit.exporting.targets import open_target
from reidkit.files import get_bundled_directory
from reidkit.runtime.onnx_runner import OnnxRunner


@pytest.fixture
def model(tmp_path):
    (tmp_path / "source.onnx").write_bytes(tiny.build_embedder())
    return tmp_path / "source.onnx"


def save_images(directory, names):
    for name, image in zip(names, tiny.make_images(len(names), OnnxRunner(tiny.build_embedder()).card), strict=True):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / name)
    return directory


def list_layer_precisions(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    return [(node.op_type, types.get(node.output[0]) == onnx.TensorProto.FLOAT16) for node in graph.node]


def test_fp16_keeps_normalisation_and_overflowing_layers_in_fp32(model, tmp_path):
    reidkit.export(model, tmp_path / "a.onnx", precision="fp16")
    model.write_bytes(tiny.build_embedder(gain=30_000))
    reidkit.export(model, tmp_path / "b.onnx", precision="fp16")
    operators = ("Conv", "Gemm", "ReduceL2")
    assert [is_fp16 for operator, is_fp16 in list_layer_precisions(tmp_path / "a.onnx") if operator in operators] == [
        True,
        True,
        True,
        False,
    ]
    assert [is_fp16 for operator, is_fp16 in list_layer_precisions(tmp_path / "b.onnx") if operator in operators] == [
        True,
        False,
        False,
        False,
    ]


def test_int8_keeps_a_sensitive_layer_in_float(model, tmp_path):
    # One channel is 1000 times larger than the others, so a scale that fits it rounds them to zero.
    first, second = tiny.sample_normal(0, 8, 3, 4, 4, size=0.002), tiny.sample_normal(1, 8, 8, 2, 2, size=0.2)
    first[0] *= 1000
    second[:, 0] /= 1000
    model.write_bytes(tiny.build_embedder(first=first, second=second))
    reidkit.export(model, tmp_path / "out.onnx", precision="int8")
    names = {tensor.name for tensor in onnx.load(tmp_path / "out.onnx").graph.initializer}
    assert {"first/int8", "second/fp16", "third/int8"} <= names


def test_parity_failure_writes_no_file_and_keeps_the_existing_one(model, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "to_fp16", lambda *_: onnx.load_from_string(tiny.build_embedder(seed=9)))
    (tmp_path / "old.onnx").write_text("earlier")
    for name in ("new.onnx", "old.onnx"):
        result = CliRunner().invoke(export.command, [str(model), "--out", str(tmp_path / name), "--precision", "fp16"])
        assert isinstance(result.exception, ExportError) and "FAILED" in result.stdout
    assert sorted(path.name for path in tmp_path.glob("*.onnx")) == ["old.onnx", "source.onnx"]
    assert (tmp_path / "old.onnx").read_text() == "earlier"


def test_conversion_needs_no_torch_and_missing_tensorrt_is_reported(model, tmp_path):
    code = "import sys; sys.modules.update(torch=None, tensorrt=None, tensorrt_rtx=None); "
    code += "from reidkit.cli import main; main()"
    options = ["export", model, "--out", tmp_path / "out.onnx", "--precision", "int8", "--trt"]
    result = subprocess.run([sys.executable, "-c", code, *options], capture_output=True, text=True)
    assert result.returncode == 1 and "pip install" in result.stderr.splitlines()[-1]
    assert "INT8 and checking on the bundled samples" in result.stderr and "lowest cosine" in result.stdout
    assert OnnxRunner(tmp_path / "out.onnx").card.precision == "int8"


def test_only_labelled_data_replaces_a_calibration(model, tmp_path):
    labelled = save_images(
        tmp_path / "set", [f"person-{person}/{index}.png" for person in range(60) for index in range(3)]
    )
    unlabelled = save_images(tmp_path / "unlabelled", [f"{index}.png" for index in range(6)])
    by_camera = save_images(
        tmp_path / "cameras", [f"door-{door}/{index}.png" for door in range(4) for index in range(6)]
    )
    bundled_calibration = reidkit.export(model, tmp_path / "a.onnx").card.calibration
    data_calibration = reidkit.export(tmp_path / "a.onnx", tmp_path / "b.onnx", data=labelled).card.calibration
    assert bundled_calibration and data_calibration != bundled_calibration
    for data in (None, unlabelled, by_camera):
        assert reidkit.export(tmp_path / "b.onnx", tmp_path / "c.onnx", data=data).card.calibration == data_calibration


def test_exporting_an_exported_file_changes_nothing(tmp_path):
    reidkit.export(None, tmp_path / "a.onnx")
    reidkit.export(tmp_path / "a.onnx", tmp_path / "b.onnx")
    assert (tmp_path / "b.onnx").read_bytes() == (tmp_path / "a.onnx").read_bytes()


def test_invalid_requests_are_refused(model, tmp_path):
    fp16_path, out = tmp_path / "fp16.onnx", tmp_path / "out.onnx"
    reidkit.export(model, fp16_path, precision="fp16")
    (tmp_path / "empty").mkdir()
    (tmp_path / "weights.pth").touch()
    for message, source_path, output_path, options in [
        ("would replace", model, model, {"precision": "int8"}),
        ("already fp16", fp16_path, out, {"precision": "int8"}),
        ("ends in .onnx", model, tmp_path / "out.engine", {}),
        ("cannot write in", model, model / "out.onnx", {}),
        ("bare weights", tmp_path / "weights.pth", out, {}),
        ("unknown precision", model, out, {"precision": "int4"}),
        ("unknown input layout", model, out, {"input_layout": "nchw"}),
        ("--trt needs", model, out, {"input_layout": "float-nchw", "trt": True}),
        ("choose from jetson-orin", model, out, {"target": "orin"}),
        ("no such", model, out, {"data": tmp_path / "missing"}),
        ("fewer than two", model, out, {"data": tmp_path / "empty"}),
    ]:
        with pytest.raises(UsageError, match=message):
            reidkit.export(source_path, output_path, **options)
    assert not out.exists() and model.read_bytes() == tiny.build_embedder()


@pytest.mark.parametrize("name", [path.stem for path in get_bundled_directory("export").glob("*.yaml")])
def test_each_target_sets_the_precision(model, tmp_path, name):
    assert reidkit.export(model, tmp_path / "out.onnx", target=name).card.precision == open_target(name).precision


def test_bench_times_each_precision_and_batch(model):
    result = CliRunner().invoke(
        bench.command, [str(model), "--device", "cpu", "--batch", "3", "--precision", "fp16", "--json"]
    )
    assert [(row["precision"], row["batch"]) for row in json.loads(result.stdout)] == [("fp16", 3)]
    timings = reidkit.bench(model, device="cpu", batches=[1, 8], seconds=0)
    assert [(timing.precision, timing.batch) for timing in timings] == [
        (name, batch_size) for name in ("fp32", "fp16", "int8") for batch_size in (1, 8)
    ]
    assert all(np.isclose(timing.images_per_s, 1000 * timing.batch / timing.latency_ms) for timing in timings)


def test_doctor_fails_only_for_what_matching_needs(tmp_path, monkeypatch):
    monkeypatch.setattr("reidkit.runtime.nvidia.find_gpu", lambda: None)
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path))
    result = CliRunner().invoke(doctor.command)
    assert result.exit_code == 0 and "install NVIDIA's driver" in result.stdout
    (tmp_path / "file").touch()
    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "file"))
    result = CliRunner().invoke(doctor.command)
    assert result.exit_code == 1 and "set REIDKIT_CACHE" in result.stdout


def test_half_weights_shrink_the_file_which_still_converts(model, tmp_path):
    small_path = tmp_path / "small.onnx"
    assert reidkit.export(model, small_path, half_weights=True).card.precision == "fp32"
    assert small_path.stat().st_size < model.stat().st_size - 1500
    assert not any(is_fp16 for _, is_fp16 in list_layer_precisions(small_path))
    reidkit.export(small_path, tmp_path / "int8.onnx", precision="int8")
    assert "third/int8" in {tensor.name for tensor in onnx.load(tmp_path / "int8.onnx").graph.initializer}
