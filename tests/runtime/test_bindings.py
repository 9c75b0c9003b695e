"""Every call that the doubles receive must exist, with such arguments, in NVIDIA's real bindings.

TensorRT's bindings are looked for in `$REIDKIT_TENSORRT_BINDINGS`, or else `build/tensorrt-bindings`:

    pip install --no-deps --target build/tensorrt-bindings/10.3 tensorrt-cu12-bindings==10.3.0
"""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from runtime import doubles, tiny
from runtime.needs import require_dependency

from reidkit.errors import ReidkitError
from reidkit.runtime.engine_build import Profile, build_engine
from reidkit.runtime.engine_runner import EngineRunner
from reidkit.runtime.onnx_runner import OnnxRunner

BINDINGS = Path(os.environ.get("REIDKIT_TENSORRT_BINDINGS") or Path(__file__).parents[2] / "build/tensorrt-bindings")
DESCRIBE = """
import importlib, json, sys
trt = importlib.import_module(sys.argv[1])
classes = {name: kind for name, kind in vars(trt).items() if isinstance(kind, type)}
classes["Severity"] = trt.ILogger.Severity
print(json.dumps({n: {m: str(getattr(kind, m, None).__doc__) for m in dir(kind)} for n, kind in classes.items()}))
"""
SYMBOLS = """createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL getPluginRegistry
createNvOnnxParser_INTERNAL createNvOnnxParserRefitter_INTERNAL getBuilderPluginRegistry getNvOnnxParserVersion
initLibNvInferPlugins"""
TYPE_PATTERNS = {int: "int|Int", bool: "bool", str: "str", bytes: "[bB]uffer", tuple: "Dims"}


def record_calls(monkeypatch, tmp_path, rtx=False):
    gpu = doubles.Gpu(monkeypatch, tmp_path, rtx)
    content = tiny.build_embedder()
    card = OnnxRunner(content).card
    for failing in ("nothing", "cudaGraphInstantiate", "parse"):
        gpu.failing = {failing}
        with contextlib.suppress(ReidkitError):
            EngineRunner(build_engine(content, Profile(2, 4)), card, "")(tiny.make_images(2, card))
    assert gpu.count("cudaGraphLaunch") and gpu.count("cudaGetLastError") and gpu.count("desc")
    return gpu.calls


def describe_bindings(version, tmp_path):
    environment = dict(os.environ)
    if version == "rtx":
        require_dependency("tensorrt_rtx")
    else:
        require_dependency(BINDINGS / version)
        # The bindings import against empty libraries, as long as nothing in them is called.
        source = "".join(f"void {symbol}(void) {{}}" for symbol in SYMBOLS.split())
        for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
            library = tmp_path / f"lib{name}.so.{version.partition('.')[0]}"
            subprocess.run(["cc", "-shared", "-x", "c", "-", "-o", library], input=source.encode(), check=True)
        environment |= {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(BINDINGS / version)}
    module = "tensorrt_rtx" if version == "rtx" else "tensorrt_bindings"
    return json.loads(subprocess.check_output([sys.executable, "-c", DESCRIBE, module], env=environment))


def accepts_arguments(documentation, name, arguments):
    for signature in re.findall(rf"{name}\(self: [\w.]+(.*)\) ->", documentation):
        parameters = re.split(r", \w+: ", signature)[1:]
        if sum(" = " not in item for item in parameters) <= len(arguments) <= len(parameters):
            names = [
                TYPE_PATTERNS.get(type(item), type(item).__name__.replace("TensorRTLogger", "ILogger"))
                for item in arguments
            ]
            if all(re.search(*pair) for pair in zip(names, parameters, strict=False)):
                return True
    return False


@pytest.mark.parametrize("version", ["10.3", "10.16", "11", "rtx"])
def test_tensorrt_has_every_call(version, monkeypatch, tmp_path):
    if version.startswith("10.") and sys.version_info >= (3, 14):
        pytest.skip("TensorRT 10 has no bindings for this Python; CI checks them on Python 3.10")
    real = describe_bindings(version, tmp_path)
    assert {"ERROR", "INTERNAL_ERROR"} <= set(real["Severity"])
    assert not accepts_arguments(real["IExecutionContext"]["set_tensor_address"], "set_tensor_address", (1, "swapped"))
    for owner, name, arguments in record_calls(monkeypatch, tmp_path, rtx=version == "rtx"):
        if owner == "trt" and arguments is None:
            assert set(doubles.ENUMS.get(name, [])) <= set(real[name])
        elif owner != "cudart":
            owner, name = (name, "__init__") if owner == "trt" else (owner, name)
            assert name in real[owner]
            assert arguments is None or accepts_arguments(real[owner][name], name, arguments), real[owner][name]


def test_cuda_has_every_call(monkeypatch, tmp_path):
    real = require_dependency("cuda.bindings.runtime")
    calls = [call for call in record_calls(monkeypatch, tmp_path) if call[0] == "cudart"]
    for _, name, arguments in calls:
        attribute = getattr(real, name)
        if arguments is not None:
            parameters = re.match(rf"{name}\((.*)\)", attribute.__doc__)[1]
            assert len(arguments) == len(list(filter(None, parameters.split(",")))), attribute.__doc__
        elif isinstance(attribute, type):
            assert all(hasattr(attribute, member.name) for member in getattr(doubles.Cudart, name))
    assert {"cudaFree", "cudaFreeHost", "cudaStreamDestroy", "cudaGraphExecDestroy"} <= {call[1] for call in calls}
