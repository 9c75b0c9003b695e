"""A training directory: its identity, lock, log and curves."""

import csv
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from reidkit.errors import UsageError
from reidkit.files import PARTIAL_PREFIX, check_format, write_atomically
from reidkit.training.processes import ProcessGroup

FORMAT = 1
RUN_FILE, LOG_FILE, CURVES_FILE = "run.json", "log.csv", "curves.png"


def compute_data_fingerprint(files: Iterable[tuple[Path, object]]) -> str:
    """Hash the files' names, sizes and labels, which do not change when the data set is moved."""
    rows = [(path.name, path.stat().st_size, label) for path, label in files]
    return hashlib.sha256(repr(rows).encode(errors="replace")).hexdigest()[:16]


@contextmanager
def claim_directory(directory: Path, identity: dict[str, Any], process_group: ProcessGroup) -> Iterator[None]:
    """Lock `directory`, which must be empty or belong to an earlier run with the same `identity`."""
    identity = identity | {"processes": process_group.size}
    if (directory / RUN_FILE).is_file():
        stored = json.loads((directory / RUN_FILE).read_bytes())
        check_format(directory, stored["format"], FORMAT)
        if changed_keys := [
            name for name, value in stored["identity"].items() if _has_changed(value, identity.get(name))
        ]:
            raise UsageError(f"{directory} holds a run that differs in {', '.join(changed_keys)}; choose another --out")
    elif directory.is_file() or any(not path.name.startswith(PARTIAL_PREFIX) for path in directory.glob("*")):
        raise UsageError(f"{directory} is neither empty nor a training run; choose another --out")
    process_group.wait_for_all()
    if not process_group.is_leader:
        yield
        return
    with write_atomically(directory / RUN_FILE) as path:
        path.write_text(json.dumps({"format": FORMAT, "identity": identity}, indent=1))
    lock = FileLock(directory / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(f"another process is training in {directory}") from None
    try:
        yield
    finally:
        lock.release()


def _has_changed(stored: Any, current: Any) -> bool:
    """Keys that `stored` lacks are ignored, since they did not exist when the run began."""
    if isinstance(stored, dict) and isinstance(current, dict):
        return any(_has_changed(value, current.get(name)) for name, value in stored.items())
    return stored != current


def write_log(directory: Path, rows: list[dict[str, float]]) -> None:
    from matplotlib.figure import Figure

    columns = list(dict.fromkeys(name for row in rows for name in row))
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, group in zip(figure.subplots(1, 2), ("loss", "validation"), strict=True):
        axes.set(title=group, xlabel="epoch")
        for name in (name for name in columns if name.startswith(group)):
            points = [(row["epoch"], row[name]) for row in rows if name in row]
            axes.plot(*zip(*points, strict=True), marker=".", label=name.partition("/")[2])
            axes.legend()
    with write_atomically(directory / CURVES_FILE) as path:
        figure.savefig(path)
    with write_atomically(directory / LOG_FILE) as path, path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({name: round(value, 8) for name, value in row.items()} for row in rows)
