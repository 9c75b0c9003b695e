"""Driver and library faults of GPU machines, with test doubles for the driver and the libraries."""

import ctypes
import os
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from runtime import doubles, tiny

import reidkit
from reidkit.errors import ReidkitError
from reidkit.exporting.source import load_graph
from reidkit.files import ASSETS
from reidkit.runtime import models, nvidia, onnx_library, onnx_runner, pipeline_models
from reidkit.runtime.engine_build import Profile, build_engine
from reidkit.runtime.engine_runner import EngineRunner
from reidkit.runtime.models import open_model
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.worker_config import create_worker_configs

DRIVER = """
int error, version, flags, count = 1;
int cuDeviceGetCount(int *result) { *result = count; return 0; }
int cuInit(int unused) { return error; }
int cuGetErrorName(int code, const char **name)
{ *name = code == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : 0; return 0; }
int cuDriverGetVersion(int *result) { *result = version; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { name[0] = device == 1 ? 'X' : 'T'; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = 8; return 0; }
int cuDevicePrimaryCtxSetFlags_v2(int device, int new_flags) { flags = new_flags; return 0; }
"""


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """A real shared library that replaces the driver. Returns its variables."""
    library = tmp_path / "libcuda.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-x", "c", "-", "-o", library], input=DRIVER.encode(), check=True
    )
    loaded = ctypes.CDLL(library)
    monkeypatch.setattr(nvidia, "_load_driver", lambda: loaded)
    monkeypatch.setattr(nvidia, "_query_gpus", nvidia._query_gpus.__wrapped__)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(models, "_open_inspector", cache(models._open_inspector.__wrapped__))
    models._logged_messages.clear()
    return SimpleNamespace(
        **{name: ctypes.c_int.in_dll(loaded, name) for name in ("error", "version", "flags", "count")}
    )


@pytest.mark.parametrize(("error", "pattern"), [(803, "DRIVER_MISMATCH.*reboot"), (801, "error 801.*render.*modprobe")])
def test_a_driver_that_fails_is_reported_once_with_its_remedy(driver, caplog, error, pattern):
    driver.error.value = error
    assert Models.open(None, None, "auto", 1).devices == "cpu"
    assert [record.levelname for record in caplog.records if "driver is installed" in record.message] == ["WARNING"]
    with pytest.raises(ReidkitError, match=pattern):
        open_model(None, "embedder", "cuda")


def test_a_gpu_that_is_hidden_on_purpose_is_no_fault(driver, caplog, monkeypatch):
    driver.error.value = 100
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert open_model(None, "embedder").device == "cpu" and not caplog.text


@pytest.mark.parametrize(("version", "extra"), [(12040, "gpu-cuda12"), (13000, "gpu")])
def test_the_extra_that_is_advised_fits_the_driver(driver, caplog, monkeypatch, version, extra):
    driver.version.value = version
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", None)
    if open_model(None, "embedder").device != "cpu":
        pytest.skip("needs a machine without a GPU")
    assert f"'.[{extra}]'" in caplog.text and "running on the CPU" in caplog.text
    assert f"\n{extra} = [" in (Path(__file__).parents[2] / "pyproject.toml").read_text()


@pytest.mark.parametrize("switch", ["", "0"])
def test_nvdec_shares_the_context_and_has_a_switch(driver, monkeypatch, switch):
    monkeypatch.setenv("REIDKIT_NVDEC", switch)
    runner = SimpleNamespace(device="cuda")
    assert Models(runner, runner, (None, None), 1).nvdec == (not switch)
    assert driver.flags.value == (0 if switch else nvidia.BLOCKING_SYNC)


@pytest.mark.parametrize(("online", "crashes"), [("0-3", True), ("0-3", False), ("0-5", True)])
def test_offline_cores_raise_an_error_with_a_remedy(tmp_path, monkeypatch, online, crashes):
    (tmp_path / "online").write_text(online)
    (tmp_path / "present").write_text("0-5")
    monkeypatch.setattr(onnx_library, "CPU_DIRECTORY", tmp_path)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    if crashes:
        monkeypatch.setattr(onnx_library, "PROBE_SCRIPT", "import os; os.kill(os.getpid(), 9)")
    if crashes and online == "0-3":
        with pytest.raises(ReidkitError, match=r"nvpmodel.*JetPack 7\.2") as error:
            onnx_library.import_onnxruntime.__wrapped__()
        assert "Python" not in str(error.value)  # Another Python would lose TensorRT on JetPack 6.
    else:
        assert onnx_library.import_onnxruntime.__wrapped__().InferenceSession


def test_a_half_removed_onnx_runtime_is_named(tmp_path):
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime/__init__.py").touch()
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    command, environment = [sys.executable, "-m", "reidkit", "demo"], os.environ | {"PYTHONPATH": search_path}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 1 and "pip uninstall onnxruntime" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("visible", "expected"), [(None, ["0", "2", "0", "2", "0"]), ("5, 3,GPU-a", ["5", "GPU-a", "5", "GPU-a", "5"])]
)
def test_workers_are_spread_over_the_visible_gpus_of_one_type(driver, monkeypatch, visible, expected):
    driver.count.value = 3  # The second is of another type.
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    runner = SimpleNamespace(device="cuda", fingerprint="")
    configs = create_worker_configs(Models(runner, runner, (None, None), 1, requested_device="cuda"), 5)
    assert {config.device for config in configs} == {"cuda"}
    assert [config.environment["CUDA_VISIBLE_DEVICES"] for config in configs] == expected


@pytest.mark.parametrize(("version", "extra"), [(12060, "jetpack6"), (13020, "jetpack7")])
def test_a_jetsons_extra_fits_its_driver(driver, monkeypatch, tmp_path, version, extra):
    driver.version.value = version
    monkeypatch.setattr(nvidia, "JETSON_RELEASE", tmp_path)
    assert f"'.[{extra}]'" in nvidia.get_install_hint()


def test_a_jetson_without_the_dla_compiler_is_told_its_package(tmp_path, monkeypatch):
    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorrt", raising=False)
    with pytest.raises(ReidkitError, match="apt install nvidia-l4t-dla-compiler") as error:
        nvidia.import_tensorrt()
    assert "pip" not in str(error.value)


def test_a_driver_mismatch_fails_before_any_engine_is_built(monkeypatch, tmp_path):
    gpu = doubles.Gpu(monkeypatch, tmp_path)
    gpu.failing = {"cudaFree"}
    with pytest.raises(ReidkitError, match="CUDA does not start"):
        open_model(None, "embedder", "tensorrt")
    assert not gpu.count("build_serialized_network")


def test_rtx_is_built_for_capture_and_runs_without_it(monkeypatch, tmp_path):
    gpu, on_cpu = doubles.Gpu(monkeypatch, tmp_path, rtx=True), onnx_runner.OnnxRunner(tiny.build_embedder())
    gpu.failing = {"is_stream_capturable"}
    runner, images = (
        EngineRunner(build_engine(tiny.build_embedder(), Profile(2, 4)), on_cpu.card, ""),
        tiny.make_images(2, on_cpu.card),
    )
    np.testing.assert_allclose(runner(images)[0], on_cpu(images)[0], atol=1e-5)
    assert gpu.count("set_flag") and not gpu.count("cudaStreamBeginCapture")


def list_input_consumers(model):
    return [node.op_type for node in model.graph.node if "images" in node.input]


def test_only_a_cast_reads_the_input_of_bundled_and_of_upgraded_files(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "data/format-1.tar.xz") as archive:
        (old_path := tmp_path / "old.onnx").write_bytes(archive.extractfile("model.onnx").read())
    assert "Shape" in list_input_consumers(onnx.load(old_path)) and list_input_consumers(load_graph(old_path)) == [
        "Cast"
    ]
    for_tensorrt = set(ASSETS.glob("*.onnx")) - {ASSETS / "detector-cpu.onnx"}  # that copy runs only on a CPU
    assert [list_input_consumers(onnx.load(path)) for path in for_tensorrt] == [["Cast"]] * 4


@pytest.mark.parametrize("is_corrupted", [False, True])
def test_doctor_compares_each_back_end_with_the_cpu_on_the_demo_clip(driver, monkeypatch, is_corrupted):
    class FakeGpuRunner(onnx_runner.OnnxRunner):
        def _run_batch(self, images):
            return super()._run_batch(images[:, ::-1].copy() if is_corrupted else images)

    def open_on_gpu(path, device):
        if device != "cuda":
            raise ReidkitError("TensorRT is not installed")
        runner = FakeGpuRunner(path)
        runner.device, runner.fingerprint = device, f"{is_corrupted}{runner.fingerprint}"
        return runner

    monkeypatch.setattr(models, "_open_on_gpu", open_on_gpu)
    monkeypatch.setattr(pipeline_models, "create_server_config", lambda *_: None)
    findings = {finding.part: finding for finding in reidkit.doctor()}
    assert ("differs from the CPU" if is_corrupted else "names the same") in findings["device cuda"].detail
    assert (findings["device cuda"].state == "works") != is_corrupted and findings[
        "device tensorrt"
    ].state == "unavailable"
