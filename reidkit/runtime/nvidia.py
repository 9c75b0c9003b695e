"""Finding the GPU and TensorRT, and calling CUDA with every return code checked."""

import ctypes
import os
import sys
from collections import deque
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from reidkit.errors import ReidkitError

JETSON_RELEASE = Path("/etc/nv_tegra_release")
MIN_TENSORRT_VERSION = (10, 3)
CAPABILITY_MAJOR, CAPABILITY_MINOR, BLOCKING_SYNC, NO_DEVICE = 75, 76, 4, 100  # The driver's own numbers.
_ACCESS_REMEDY = (
    "on a Jetson, the user needs the groups video and render; on a server, run 'sudo nvidia-modprobe -u -c0' after "
    "each boot; in Docker, add --gpus all"
)
REMEDIES = {
    "CUDA_ERROR_STUB_LIBRARY": "take CUDA's stubs directory out of LD_LIBRARY_PATH",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "the driver has been updated, so reboot",
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE": "take CUDA's compat directory out of LD_LIBRARY_PATH, or reboot",
    "CUDA_ERROR_SYSTEM_NOT_READY": "start the service nvidia-fabricmanager",
    "CUDA_ERROR_OUT_OF_MEMORY": "stop other programs that use the GPU",
}
DLA_REMEDY = "on the Jetson itself, also when reidkit is in Docker, run: sudo apt install nvidia-l4t-dla-compiler"

_error_messages: deque[str] = deque(maxlen=3)


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str


@cache
def _load_driver() -> Any:
    """Asking the driver itself needs no package, and is instant where there is none."""
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


@cache
def _query_gpus() -> list[Gpu] | int:
    """The visible GPUs, or else the driver's error code, which is 0 where there is no driver."""
    if not (driver := _load_driver()):
        return 0
    gpus, gpu_count = [], ctypes.c_int()
    error = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(gpu_count))
    for index in range(gpu_count.value):
        device, major, minor, name = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
        error = (
            driver.cuDeviceGet(ctypes.byref(device), index)
            or driver.cuDeviceGetName(name, len(name), device)
            or driver.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
            or driver.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
        )
        if error:
            break
        gpus.append(Gpu(name.value.decode(), f"{major.value}.{minor.value}"))
    return gpus or error or NO_DEVICE


def find_gpu() -> Gpu | None:
    """The first visible GPU."""
    return gpus[0] if isinstance(gpus := _query_gpus(), list) else None


def list_gpu_ids() -> list[str]:
    """The CUDA_VISIBLE_DEVICES value of each visible GPU of the same type as the first.

    Another type, such as a display adapter, might not run the models, and would give slightly different results.
    """
    if not isinstance(gpus := _query_gpus(), list):
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu_ids = visible.split(",") if visible else map(str, range(len(gpus)))
    return [gpu_id.strip() for gpu_id, gpu in zip(gpu_ids, gpus, strict=False) if gpu == gpus[0]]


def diagnose_driver() -> str:
    """Why a driver that is installed gives no GPU, with the likely remedy. Hiding all GPUs on purpose is no fault."""
    error, is_hidden = _query_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if isinstance(error, list) or not error or (error == NO_DEVICE and is_hidden):
        return ""
    _load_driver().cuGetErrorName(error, ctypes.byref(text := ctypes.c_char_p()))
    name = text.value.decode() if text.value else f"error {error}"
    return f"NVIDIA's driver is installed, but fails with {name}; {REMEDIES.get(name, _ACCESS_REMEDY)}"


def require_gpu() -> Gpu:
    if (gpu := find_gpu()) is None:
        raise ReidkitError(diagnose_driver() or "no NVIDIA GPU was found")
    return gpu


def get_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs."""
    version = ctypes.c_int()
    if not _load_driver() or _load_driver().cuDriverGetVersion(ctypes.byref(version)) or not version.value:
        return None
    return version.value // 1000, version.value % 1000 // 10


def get_install_hint() -> str:
    """The packages of the extra `gpu` are built for CUDA 13, and fail on an older driver."""
    if JETSON_RELEASE.exists():
        extra = "jetpack6" if (get_cuda_version() or (12, 0))[0] < 13 else "jetpack7"
        return (
            "in a venv made by '/usr/bin/python3 -m venv --system-site-packages', and in reidkit's directory, "
            f"run: pip install '.[{extra}]'"
        )
    if (version := get_cuda_version()) and version[0] < 13:
        return (
            f"this driver runs CUDA {version[0]}.{version[1]}, so in a new environment, and in reidkit's directory, "
            "run: pip install '.[gpu-cuda12]'"
        )
    return "in reidkit's directory, run: pip install '.[gpu]' (or '.[rtx]' for TensorRT-RTX)"


def enable_blocking_sync() -> bool:
    """Make threads sleep while they wait for the GPU, in place of spinning. Returns whether that succeeded."""
    return bool(_load_driver()) and not _load_driver().cuDevicePrimaryCtxSetFlags_v2(0, BLOCKING_SYNC)


class Cuda:
    """The CUDA runtime, whose own functions return a status and never raise."""

    def __init__(self) -> None:
        try:
            self.api: Any = import_module("cuda.bindings.runtime")
        except ImportError:
            raise ReidkitError(f"cuda-bindings is not installed; {get_install_hint()}") from None

    def __call__(self, function: str, *arguments: Any) -> Any:
        status, *values = getattr(self.api, function)(*arguments)
        if status:
            raise ReidkitError(f"{function} failed with {status.name}")
        return values[0] if values else None

    def check_context(self) -> None:
        """Create the CUDA context, which is when a driver that does not suit the runtime fails."""
        try:
            self("cudaFree", 0)
        except ReidkitError as error:
            raise ReidkitError(f"CUDA does not start ({error}); {get_install_hint()}") from None


def import_tensorrt() -> Any:
    """TensorRT, or else TensorRT-RTX, which has the same interface."""
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            library = import_module(name)
        except ImportError as error:
            if error.name == name:
                continue
            remedy = DLA_REMEDY if "libnvdla_compiler" in str(error) else get_install_hint()
            raise ReidkitError(f"{name} does not load ({error}); {remedy}") from None
        if name == "tensorrt" and tuple(map(int, library.__version__.split(".")[:2])) < MIN_TENSORRT_VERSION:
            raise ReidkitError(f"TensorRT {library.__version__} is too old: reidkit needs 10.3 or later")
        return library
    raise ReidkitError(f"TensorRT is not installed; {get_install_hint()}")


def is_rtx() -> bool:
    """TensorRT-RTX builds without a GPU, and compiles its kernels when an engine is loaded."""
    return import_tensorrt().__name__ == "tensorrt_rtx"


def get_tensorrt_version() -> str:
    return f"{'TensorRT-RTX' if is_rtx() else 'TensorRT'} {import_tensorrt().__version__}"


@cache
def get_logger(library: Any) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""

    class TensorRTLogger(library.ILogger):
        def log(self, severity: Any, message: str) -> None:
            if severity in (library.ILogger.Severity.ERROR, library.ILogger.Severity.INTERNAL_ERROR):
                _error_messages.append(" ".join(message.split()))

    return TensorRTLogger()


def check_result(result: Any, action: str) -> Any:
    """TensorRT answers a failed call with None or False, and tells its logger why."""
    causes = "; ".join(_error_messages)
    _error_messages.clear()
    if result is None or result is False:
        raise ReidkitError(f"TensorRT could not {action}" + (f": {causes}" if causes else ""))
    return result
