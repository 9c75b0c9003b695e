"""`doctor`: what is installed, what works, and the remedy for what does not."""

import platform
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module, metadata
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from reidkit import __version__
from reidkit.errors import ReidkitError
from reidkit.files import get_cache_directory
from reidkit.runtime import nvidia, onnx_library
from reidkit.runtime.backends import DEVICES
from reidkit.runtime.bundled import LARGE_EMBEDDER
from reidkit.runtime.card import Kind

REINSTALL = "in reidkit's directory, run: pip install --force-reinstall ."
TOLERANCE_S = 3.0


@dataclass(frozen=True)
class Finding:
    part: str
    state: Literal["works", "unavailable", "broken"]
    """`unavailable` is for optional parts; `broken` stops matching on a CPU."""
    detail: str
    remedy: str = ""


def doctor() -> list[Finding]:
    """Run each component. With a GPU, each back end runs the demo clip, which builds and caches the engines."""
    driver_remedy = "" if nvidia.diagnose_driver() else "install NVIDIA's driver; in Docker, add --gpus all"
    run_on_cpu = cache(partial(_run_demo, "cpu"))
    return [
        Finding("reidkit", "works", f"{__version__}, Python {platform.python_version()}, {platform.platform()}"),
        _run_probe("video", _check_video, REINSTALL, is_required=True),
        _run_probe("images", lambda: _format_versions("cv2", "PIL"), REINSTALL, is_required=True),
        _run_probe("ONNX Runtime", _check_onnx_runtime, "", is_required=True),
        _run_probe("embedder on cpu", lambda: _check_model("embedder", "cpu"), REINSTALL, is_required=True),
        _run_probe("detector on cpu", lambda: _check_model("detector", "cpu"), REINSTALL, is_required=True),
        _run_probe("cache", _check_cache, "set REIDKIT_CACHE to a directory that you may write to", is_required=True),
        _run_probe("GPU", _describe_gpu, driver_remedy),
        _run_probe("TensorRT", nvidia.get_tensorrt_version, ""),
        *(_run_probe(f"device {device}", partial(_check_device, device, run_on_cpu), "") for device in DEVICES[-2::-1]),
        _run_probe("NVDEC", _check_nvdec, ""),
        _run_probe("training", _check_training, "in reidkit's directory, run: pip install '.[train]'"),
        _run_probe(
            "cluster", lambda: f"Ray {metadata.version('ray')}", "in reidkit's directory, run: pip install '.[cluster]'"
        ),
    ]


def _run_probe(part: str, probe: Callable[[], str], remedy: str, is_required: bool = False) -> Finding:
    try:
        return Finding(part, "works", probe().replace(f"{Path.home()}/", "~/"))
    except Exception as error:  # A broken installation can raise anything.
        detail = str(error).removesuffix("; see 'reidkit doctor'")
        return Finding(
            part, "broken" if is_required else "unavailable", detail.replace(f"{Path.home()}/", "~/"), remedy
        )


def _format_versions(*modules: str) -> str:
    return ", ".join(f"{name} {import_module(name).__version__}" for name in modules)


def _check_video() -> str:
    import av

    av.Codec("h264", "r")
    return _format_versions("av")


def _check_onnx_runtime() -> str:
    wheels = sorted(set(metadata.packages_distributions().get("onnxruntime", [])))
    if len(wheels) > 1:
        raise ReidkitError(f"{' and '.join(wheels)} overwrite each other; run: {onnx_library.REINSTALL}")
    return f"onnxruntime {onnx_library.import_onnxruntime().__version__}, {_format_versions('onnx')}"


def _check_model(kind: Kind, device: str, model: str | None = None) -> str:
    from reidkit.exporting.samples import open_samples
    from reidkit.runtime.models import open_model

    runner = open_model(model, kind, device)
    runner(open_samples(None, runner.card).parity_images[:2])
    return f"{runner.card.name}, {runner.card.height}x{runner.card.width}, {runner.card.precision}"


def _run_demo(device: str) -> tuple[dict[str | None, float], float]:
    """For how many seconds each person is named in the demo clip, and the frames a second at which it is read."""
    from reidkit.api.demo import DEMO_DIRECTORY
    from reidkit.api.match import match
    from reidkit.runtime.models import resolve_model_path

    _check_model("embedder", device, LARGE_EMBEDDER), _check_model("detector", device)  # Builds engines before timing.
    detector = resolve_model_path(None, "detector")  # By its path, so that the CPU does not run the INT8 copy.
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        inputs = DEMO_DIRECTORY / "demo.mp4", DEMO_DIRECTORY / "gallery"
        run = match(*inputs, directory, model=LARGE_EMBEDDER, detector=detector, device=device)
    if run.failures:
        raise ReidkitError(next(iter(run.failures.values())))
    seconds: dict[str | None, float] = defaultdict(float)
    for sighting in run.sightings:
        seconds[sighting.person] += sighting.end_s - sighting.start_s
    return seconds, sum(source.frame_count for source in run.sources.values()) / (time.perf_counter() - start_time)


def _check_device(device: str, run_on_cpu: Callable[[], tuple[dict[str | None, float], float]]) -> str:
    nvidia.require_gpu()
    (actual, frame_rate), (expected, cpu_frame_rate) = _run_demo(device), run_on_cpu()
    if differing := [x for x in actual | expected if abs(actual.get(x, 0) - expected.get(x, 0)) > TOLERANCE_S]:
        details = ", ".join(f"{x} for {actual.get(x, 0):.0f} s, not {expected.get(x, 0):.0f} s" for x in differing)
        raise ReidkitError(f"it differs from the CPU on the demo clip, and names {details}")
    return f"names the same {len(actual)} people as the CPU, at {frame_rate:.0f} frames/s against {cpu_frame_rate:.0f}"


def _check_nvdec() -> str:
    from reidkit.api.demo import DEMO_DIRECTORY
    from reidkit.media import nvdec
    from reidkit.media.container import open_file
    from reidkit.media.frame import Frame, VideoConverter

    def decode_images(container: Any) -> list[bytes]:
        with container:
            return [Frame(0, 0, x, VideoConverter(x)).to_rgb().tobytes() for x in islice(container.decode(video=0), 20)]

    nvidia.require_gpu()
    if not (nvdec.is_available() and nvidia.enable_blocking_sync()):
        raise ReidkitError("this PyAV cannot use it, so the CPU decodes; it needs x86-64 and PyAV 18 or later")
    if not (container := nvdec.open_with_hwaccel(partial(open_file, DEMO_DIRECTORY / "demo.mp4"))):
        raise ReidkitError("it does not start, so the CPU decodes; in Docker, NVIDIA_DRIVER_CAPABILITIES needs video")
    if decode_images(container) != decode_images(open_file(DEMO_DIRECTORY / "demo.mp4")):
        raise ReidkitError("its images differ from the CPU's; set REIDKIT_NVDEC=0")
    return "gives the same images as the CPU"


def _check_cache() -> str:
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=get_cache_directory()):
        return str(get_cache_directory())


def _describe_gpu() -> str:
    gpu = nvidia.require_gpu()
    version = ".".join(map(str, nvidia.get_cuda_version() or "?"))
    return f"{gpu.name}, compute capability {gpu.capability}, driver for CUDA {version}"


def _check_training() -> str:
    versions = _format_versions("torch", "torchvision", "timm", "safetensors", "onnxscript")
    return f"{versions}; on {'cuda' if import_module('torch').cuda.is_available() else 'cpu'}"
