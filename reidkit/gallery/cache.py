"""Vectors of gallery photos, keyed by photo content and models. Every entry can be recomputed."""

import hashlib
import logging
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from reidkit.files import get_cache_directory, write_atomically

FORMAT = 4

Entries = dict[str, np.ndarray]
"""A photo's digest -> its cached row."""

log = logging.getLogger(__name__)


def get_cache_path(gallery: Path, *fingerprints: str) -> Path:
    """One file for each gallery directory, set of model `fingerprints` and `FORMAT`."""
    name = f"{_compute_key(gallery.resolve())}-{_compute_key((FORMAT, fingerprints))}.npz"
    return get_cache_directory() / "galleries" / name


def _compute_key(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def load_entries(path: Path) -> Entries:
    """A missing or corrupt file has no entries."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(zip(arrays["digests"].tolist(), arrays["rows"], strict=True))
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return {}


def save_entries(path: Path, entries: Entries) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            np.savez(temporary_path, digests=list(entries), rows=np.array(list(entries.values())))
    except OSError as error:
        log.warning("gallery vectors are not cached: %s", error)


def erase_entries(gallery: Path, retained_digests: Collection[str], erased_digests: Collection[str]) -> None:
    """For every model, keep only `retained_digests` in `gallery`'s cache, and drop `erased_digests` from all others."""
    gallery_key = _compute_key(gallery.resolve())
    for path in (get_cache_directory() / "galleries").glob("*.npz"):
        entries = load_entries(path)
        digests = entries.keys() & retained_digests if gallery_key in path.name else entries.keys() - erased_digests
        remaining = {digest: row for digest, row in entries.items() if digest in digests}
        if not remaining or len(remaining) < len(entries):
            path.unlink(missing_ok=True)
            if remaining:
                save_entries(path, remaining)
