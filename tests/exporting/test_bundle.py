"""`export --bundle`."""

import configparser
import json
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from google.protobuf import text_format
from ruamel.yaml import YAML
from runtime import tiny
from runtime.needs import require_dependency

import reidkit
from reidkit.cli import main
from reidkit.errors import UsageError
from reidkit.files import ASSETS
from reidkit.runtime.onnx_runner import start_session

# Each key's permitted values, from the pages Gst-nvinfer and Gst-nvtracker of the DeepStream 9.2 documentation.
# network-type 100 is NvDsInferNetworkType_Other in nvdsinfer_context.h; scaling-filter is NvBufSurfTransform_Inter.
BOOLEAN, POSITIVE = range(2), range(1, 1 << 16)
NVINFER_KEYS = {
    "property": {
        "batch-size": POSITIVE,
        "cluster-mode": range(5),
        "custom-lib-path": str,
        "gie-unique-id": POSITIVE,
        "maintain-aspect-ratio": BOOLEAN,
        "model-color-format": range(3),
        "model-engine-file": str,
        "net-scale-factor": float,
        "network-mode": range(4),
        "network-type": (0, 1, 2, 3, 100),
        "num-detected-classes": POSITIVE,
        "onnx-file": str,
        "operate-on-class-ids": int,
        "operate-on-gie-id": POSITIVE,
        "output-tensor-meta": BOOLEAN,
        "parse-bbox-func-name": str,
        "process-mode": (1, 2),
        "scaling-compute-hw": range(3),
        "scaling-filter": range(7),
        "strongly-typed": BOOLEAN,
        "symmetric-padding": BOOLEAN,
    },
    "class-attrs-all": {"nms-iou-threshold": float, "pre-cluster-threshold": float},
}
TRACKER_REID_KEYS = {
    "addFeatureNormalization": BOOLEAN,
    "batchSize": POSITIVE,
    "colorFormat": range(2),
    "inferDims": list,
    "inputOrder": range(2),
    "keepAspc": BOOLEAN,
    "modelEngineFile": str,
    "netScaleFactor": float,
    "networkMode": range(3),
    "offsets": list,
    "onnxFile": str,
    "reidFeatureSize": POSITIVE,
    "reidHistorySize": POSITIVE,
    "reidType": range(4),
    "workspaceSize": POSITIVE,
}
CASES = {
    "embedder": (ASSETS / "embedder.onnx", {}),
    "detector": (ASSETS / "detector.onnx", {"input_layout": "float-nchw"}),
    "fp16": (tiny.build_embedder(), {"target": "jetson-orin"}),
    "fixed-batch": (tiny.build_embedder(batch=2), {}),
}


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundles")
    for name, (source, options) in CASES.items():
        if isinstance(source, bytes):
            (directory / "source.onnx").write_bytes(source)
            source = directory / "source.onnx"
        reidkit.export(source, directory / f"{name}.onnx", bundle=directory / name, **options)
    return directory


def run_check(bundle, *arguments):
    return subprocess.run([sys.executable, bundle / "check.py", *arguments], capture_output=True, text=True)


def assert_documented(settings, documented_keys):
    for key, value in settings.items():
        permitted = documented_keys[key]
        assert isinstance(value, permitted) if isinstance(permitted, type) else value in permitted, key


def read_nvinfer_settings(bundle):
    parser = configparser.ConfigParser()
    parser.read(bundle / "deepstream" / "nvinfer.txt")
    return {
        group: {key: YAML(typ="safe").load(text) for key, text in parser[group].items()} for group in parser.sections()
    }


@pytest.mark.parametrize(
    ("name", "max_batch_size"), [("embedder", 64), ("detector", 16), ("fp16", 32), ("fixed-batch", 0)]
)
def test_triton_configuration_fits_its_schema_and_the_model(bundles, name, max_batch_size):
    # Importing tritonclient.grpc would need grpcio, which the schema does not.
    schema = runpy.run_path(
        str(Path(require_dependency("tritonclient").__file__).parent / "grpc" / "model_config_pb2.py")
    )
    directory = bundles / name / "triton" / name
    config = text_format.Parse((directory / "config.pbtxt").read_text(), schema["ModelConfig"]())
    assert (config.name, config.backend, config.max_batch_size) == (name, "onnxruntime", max_batch_size)
    assert config.HasField("dynamic_batching") == bool(max_batch_size)
    assert (directory / "1" / "model.onnx").read_bytes() == (bundles / f"{name}.onnx").read_bytes()
    graph = onnx.load(directory / "1" / "model.onnx").graph
    data_types = {onnx.TensorProto.FLOAT: schema["TYPE_FP32"], onnx.TensorProto.UINT8: schema["TYPE_UINT8"]}
    for tensor, value in zip([*config.input, *config.output], [*graph.input, *graph.output], strict=True):
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        assert (tensor.name, tensor.data_type) == (value.name, data_types[value.type.tensor_type.elem_type])
        assert list(tensor.dims) == shape[bool(max_batch_size) :]


@pytest.mark.parametrize("name", CASES)
def test_nvinfer_settings_are_documented_and_fit_the_model(bundles, name):
    groups, card = read_nvinfer_settings(bundles / name), reidkit.read_model_card(bundles / f"{name}.onnx")
    for group, settings in groups.items():
        assert_documented(settings, NVINFER_KEYS[group])
    settings = groups["property"]
    content = (bundles / name / "deepstream" / settings["onnx-file"]).read_bytes()
    (model_input,) = start_session(content, name).get_inputs()
    assert (model_input.type, model_input.shape[1:]) == ("tensor(float)", [3, card.height, card.width])
    assert (settings["model-color-format"], settings["net-scale-factor"]) == (0, 1)
    assert settings["maintain-aspect-ratio"] == (name == "detector")
    assert settings.get("strongly-typed", 0) == (name == "fp16")
    assert (settings["batch-size"] == 2) == (name == "fixed-batch")
    if name == "detector":
        assert settings["parse-bbox-func-name"] in (bundles / name / "deepstream" / "parse_boxes.cpp").read_text()


def test_tracker_settings_are_documented_and_fit_the_model(bundles):
    directory = bundles / "embedder" / "deepstream"
    header, _, text = (directory / "tracker_reid.yml").read_bytes().partition(b"\n")
    settings = YAML(typ="safe").load(text)["ReID"]
    assert header == b"%YAML:1.0" and (directory / settings["onnxFile"]).is_file()
    assert_documented(settings, TRACKER_REID_KEYS)
    assert (settings["inferDims"], settings["reidFeatureSize"], settings["keepAspc"]) == ([3, 128, 64], 256, 0)
    assert [name for name in CASES if (bundles / name / "deepstream/tracker_reid.yml").exists()] == ["embedder", "fp16"]


def test_readme_states_the_resize_rule_thresholds_and_what_has_not_run(bundles):
    text = (bundles / "embedder" / "README.md").read_text()
    for expected in ("INTER_AREA", "750 people", "Research use only", "| 0.01 | 0.", "8 people", "| Triton | not run"):
        assert expected in text
    assert all("FAILED" not in (bundles / name / "README.md").read_text() for name in ("embedder", "detector"))


@pytest.mark.parametrize(
    ("name", "old_text", "new_text"),
    [("embedder", "cv2.INTER_AREA", "cv2.INTER_LINEAR"), ("detector", "cv2.COLOR_BGR2RGB", "cv2.COLOR_BGRA2BGR")],
)
def test_check_fails_for_wrong_preprocessing(bundles, name, old_text, new_text):
    script = bundles / name / "check_modified.py"
    script.write_text((bundles / name / "check.py").read_text().replace(old_text, new_text))
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 1 and "FAILED  frame-021.png" in result.stdout


@pytest.mark.parametrize(
    ("served_model", "expected_status"),
    [(tiny.build_embedder(), 0), (tiny.build_embedder(seed=9), 1)],
    ids=["same", "other"],
)
def test_check_speaks_tritons_http_protocol(bundles, served_model, expected_status):
    session, request_paths = start_session(served_model, "served"), set()

    class InferenceHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            request_paths.add(self.path)
            (tensor,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"]
            images = np.array(tensor["data"], tensor["datatype"].lower()).reshape(tensor["shape"])
            (vectors,) = session.run(None, {tensor["name"]: images})
            output = {"name": "vectors", "datatype": "FP32", "shape": vectors.shape, "data": vectors.ravel().tolist()}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"outputs": [output]}).encode())

    with HTTPServer(("127.0.0.1", 0), InferenceHandler) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        result = run_check(bundles / "fp16", "--triton", f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
        thread.join()
    assert (result.returncode, request_paths) == (expected_status, {"/v2/models/fp16/infer"})


def test_only_an_earlier_bundle_is_overwritten(tmp_path):
    source_path, bundle = tmp_path / "source.onnx", tmp_path / "bundle"
    for seed in (0, 1):
        source_path.write_bytes(tiny.build_embedder(seed))
        arguments = ["export", source_path, "--out", tmp_path / 'my "model".onnx', "--bundle", bundle]
        assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
        assert (bundle / "notes.txt").exists() == bool(seed)
        (bundle / "notes.txt").touch()
    assert len(list(bundle.glob("deepstream/*.onnx"))) == 1 and (bundle / "triton" / "my_model").is_dir()
    (tmp_path / "README.md").write_text("the user's")
    for directory, message in ((tmp_path, "README.md would be replaced"), (source_path, "must be a directory")):
        with pytest.raises(UsageError, match=message):
            reidkit.export(source_path, tmp_path / "other.onnx", bundle=directory)
    assert (tmp_path / "README.md").read_text() == "the user's" and not (tmp_path / "other.onnx").exists()
