"""A build hook that says why a newer Python is refused. For `requires-python` alone, pip only prints the range."""

import platform
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PythonVersionCheck(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        python_version = ".".join(platform.python_version_tuple()[:2])
        if python_version not in self.metadata.core.python_constraint:
            sys.exit(
                f"reidkit cannot be installed on Python {python_version}, since ONNX Runtime, TensorRT and Ray have no "
                "wheels for it. Use Python 3.10 to 3.14; 'make install' finds or downloads one."
            )
