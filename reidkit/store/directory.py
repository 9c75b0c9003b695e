"""The layout of a run directory, and the lock that admits one writer."""

import hashlib
import itertools
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from reidkit.errors import UsageError
from reidkit.files import PARTIAL_PREFIX
from reidkit.store.database import STORE_FILE
from reidkit.store.settings import RunKind
from reidkit.store.store import OUTPUT_LOCK, Store, read_settings

SIGHTINGS_CSV, REPORT_FILE, IMAGES_DIRECTORY = "sightings.csv", "report.html", "report-pictures"
TRACKS_CSV, IDENTITIES_CSV, REVIEWS_CSV = "tracks.csv", "identities.csv", "reviews.csv"
RANKING_FILE = "like.html"
VISITS_CSV, VISITS_REPORT, BACKGROUNDS = "visits.csv", "visits.html", ".reidkit-backgrounds"
MOT_DIRECTORY, ANNOTATED_DIRECTORY, EVIDENCE_DIRECTORY = "tracks", "annotated", "evidence"
LOCK_FILE, WORK_DIRECTORY, PACKS_DIRECTORY = ".reidkit-lock", ".reidkit-work", ".reidkit-packs"
HARVEST_INDEX = ".reidkit-harvest.json"
_IGNORED_PREFIXES = (LOCK_FILE, PARTIAL_PREFIX, ".DS_Store")
MAX_NAME_BYTES = 251
"""File systems allow 255, and a suffix takes 4."""
TRUNCATED_NAME_BYTES = 231


def _truncate_path(path: str) -> str:
    """Replace the end of each part of `path` that exceeds `MAX_NAME_BYTES` with a hash."""
    return "/".join(
        part
        if len(encoded := part.encode()) <= MAX_NAME_BYTES
        else f"{encoded[:TRUNCATED_NAME_BYTES].decode(errors='ignore')}~{hashlib.sha256(encoded).hexdigest()[:8]}"
        for part in path.split("/")
    )


def get_tracks_path(directory: Path, video: str) -> Path:
    return directory / MOT_DIRECTORY / f"{_truncate_path(video)}.txt"


def get_annotated_name(video: str) -> str:
    """The path of the annotated video, relative to the directory `ANNOTATED`."""
    return _truncate_path(video).removesuffix(".mp4") + ".mp4"


def get_evidence_path(directory: Path, source_id: int, track_number: int, suffix: str) -> Path:
    """The path of the still or the clip of a live sighting."""
    return directory / EVIDENCE_DIRECTORY / f"{source_id}-{track_number}{suffix}"


def is_run(directory: Path) -> bool:
    return os.path.isfile(directory / STORE_FILE)  # noqa: PTH113  (False without permission)


def is_output(directory: Path) -> bool:
    """Whether `directory` is a run or a harvest, whose images and videos are not footage."""
    return is_run(directory) or os.path.isfile(directory / HARVEST_INDEX)  # noqa: PTH113


def is_busy(directory: Path) -> bool:
    try:
        with FileLock(directory / LOCK_FILE, timeout=0):
            return False
    except OSError as error:  # a read-only directory has no writer
        return isinstance(error, Timeout)


def is_empty_directory(directory: Path) -> bool:
    if not directory.exists():
        return True
    return directory.is_dir() and all(path.name.startswith(_IGNORED_PREFIXES) for path in directory.iterdir())


def choose_default_directory(name: str, origin: str) -> Path:
    """Return runs/NAME, or runs/NAME-2 and so on if that holds the results of another `origin`."""
    for number in itertools.count(1):
        directory = Path("runs", _truncate_path(name if number == 1 else f"{name}-{number}"))
        if is_empty_directory(directory) or (is_run(directory) and read_settings(directory).origin == origin):
            break
    return directory


def make_private(directory: Path) -> None:
    """Create `directory` without permissions for other users. With the setgid bit, its group keeps access."""
    directory.mkdir(mode=0o750, parents=True, exist_ok=True)
    mode = directory.stat().st_mode
    with suppress(OSError):  # FAT and some network drives have no modes, and a mount may have another owner
        directory.chmod(stat.S_IMODE(mode) & ~(0o007 if mode & stat.S_ISGID else 0o077))


@contextmanager
def lock_run(directory: Path) -> Iterator[None]:
    """Admit one writer at a time. The operating system releases the lock if the process dies."""
    try:
        lock = FileLock(directory / LOCK_FILE, timeout=0.3, thread_local=False).acquire()
    except Timeout:
        raise UsageError(f"{directory}: another reidkit is writing to this directory") from None
    with lock:
        patterns = (
            f"{PARTIAL_PREFIX}*",
            f"{MOT_DIRECTORY}/**/{PARTIAL_PREFIX}*",
            f"{EVIDENCE_DIRECTORY}/{PARTIAL_PREFIX}*",
        )
        if partial_paths := [path for pattern in patterns for path in directory.glob(pattern)]:
            with FileLock(directory / OUTPUT_LOCK) if is_run(directory) else nullcontext():
                for path in partial_paths:
                    path.unlink(missing_ok=True)
        yield


def check_claim(directory: Path, kind: RunKind, outside: Path | None = None) -> None:
    """Refuse a directory that holds anything but a run of this `kind`, or that is inside the gallery `outside`."""
    if outside and directory.resolve().is_relative_to(outside.resolve()):
        raise UsageError(
            f"{directory}: lies inside the gallery, where it would be taken for a person; choose another --out"
        )
    if not is_empty_directory(directory):
        if not is_run(directory):
            raise UsageError(f"{directory}: exists and is not a reidkit run; choose another --out")
        if (stored_kind := read_settings(directory).kind) != kind:
            raise UsageError(f"{directory}: holds the results of a {stored_kind} run; choose another --out")


@contextmanager
def claim_run(directory: Path, kind: RunKind, origin: str = "") -> Iterator[Store]:
    """Open a run for writing, or create it."""
    check_claim(directory, kind)
    if is_run(directory):
        with Store(directory):  # a migration needs the lock to be free
            pass
    else:
        make_private(directory)
    with lock_run(directory):
        if not is_run(directory):
            Store.create(directory, kind=kind, origin=origin)
        with Store(directory) as store:
            yield store
