"""The names of the bundled embedders, which commands and functions accept in place of a model's path."""

from pathlib import Path

from reidkit.files import ASSETS

SMALL_EMBEDDER, LARGE_EMBEDDER = "bundled-small", "bundled-large"
EMBEDDER_PATHS = {SMALL_EMBEDDER: ASSETS / "embedder.onnx", LARGE_EMBEDDER: ASSETS / "embedder-large.onnx"}


def normalize_model(model: Path | str) -> Path:
    """The form that is stored and sent to workers: an absolute path, or a name, which suits any installation."""
    return Path(model) if str(model) in EMBEDDER_PATHS else Path(model).absolute()


def locate_model(model: Path | str) -> Path:
    """The file that a name selects, or else `model` as a path."""
    return EMBEDDER_PATHS.get(str(model), Path(model))
