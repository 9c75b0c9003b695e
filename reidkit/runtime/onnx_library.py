"""Importing ONNX Runtime, which on some machines aborts the process or imports without its contents."""

import platform
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from reidkit.errors import ReidkitError
from reidkit.files import ASSETS

CPU_DIRECTORY = Path("/sys/devices/system/cpu")
PROBE_SCRIPT = "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1], providers=['CPUExecutionProvider'])"
REINSTALL = "pip uninstall onnxruntime onnxruntime-gpu; then, in reidkit's directory, run: pip install ."


@cache
def import_onnxruntime() -> Any:
    if platform.machine() == "aarch64" and (CPU_DIRECTORY / "online").exists():
        _check_offline_cores()
    try:
        library = import_module("onnxruntime")
        library.InferenceSession  # noqa: B018  (removing one of its two wheels leaves directories that still import)
    except (ImportError, AttributeError, OSError) as error:
        raise ReidkitError(f"ONNX Runtime is damaged or missing ({error}); run: {REINSTALL}") from None
    return library


def _check_offline_cores() -> None:
    """Some releases abort on an Arm board with cores switched off, so a subprocess loads a model first."""
    online, present = ((CPU_DIRECTORY / name).read_text().strip() for name in ("online", "present"))
    command = [sys.executable, "-c", PROBE_SCRIPT, str(ASSETS / "inspector.onnx")]
    if online != present and subprocess.run(command, capture_output=True).returncode < 0:
        raise ReidkitError(
            f"this ONNX Runtime crashes while cores are offline ({online} of {present} are on); on a Jetson, choose a "
            "power mode with all cores by 'sudo nvpmodel -m MODE' (see /etc/nvpmodel.conf), or upgrade to JetPack 7.2"
        )
