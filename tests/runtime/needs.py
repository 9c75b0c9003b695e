"""Optional dependencies: a test skips without them on a developer's machine, and fails without them in CI."""

import os
from importlib import import_module
from pathlib import Path

import pytest


def require_dependency(dependency: str | Path):
    """`dependency` is a module's name or a directory."""
    try:
        return dependency.stat() if isinstance(dependency, Path) else import_module(dependency)
    except (ImportError, FileNotFoundError):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{dependency} is not installed")
