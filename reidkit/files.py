"""Bundled and cached files, hashes, format versions and atomic writes."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reidkit.errors import ReidkitError

ASSETS = Path(__file__).parent / "assets"
PARTIAL_PREFIX = ".partial-"
"""The name prefix of a file that is still being written."""


def get_bundled_directory(name: str) -> Path:
    """`configs` or `export`: inside the package when installed from a wheel, beside it in a checkout."""
    return ASSETS / name if (ASSETS / name).is_dir() else ASSETS.parents[1] / name


def get_cache_directory() -> Path:
    """For data that can be rebuilt: `$REIDKIT_CACHE`, or else the user's cache directory."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("REIDKIT_CACHE") or user_cache_path("reidkit"))


def compute_sha256(path: Path, size: int | None = None) -> str:
    """The SHA-256 of a file's content, or of its first `size` bytes."""
    digest, remaining_bytes = hashlib.sha256(), 1 << 62 if size is None else size
    with path.open("rb") as file:
        while block := file.read(min(1 << 20, remaining_bytes)):
            digest.update(block)
            remaining_bytes -= len(block)
    return digest.hexdigest()


def compute_fingerprint(*values: object) -> str:
    """A hash of the `ascii()` of `values`."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def check_format(origin: object, version: int, max_version: int) -> None:
    if version > max_version:
        raise ReidkitError(f"{origin} has format {version}; upgrade reidkit to read it")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix[:8]}")
    try:
        yield partial_path
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)
