"""Migrating a harvest's index to the current format."""

from pathlib import Path
from typing import Any

from reidkit.files import compute_fingerprint

Index = dict[str, Any]


def _migrate_from_1(index: Index) -> Index:
    """Format 1 stored only each video's name, by a hash of its size and ends. `ingest.migrations` looks those up."""
    return {"videos": index.get("videos", {}), "recordings": {}, "cameras": {}}


def _migrate_from_2(index: Index) -> Index:
    """Format 2 stored runs among the recordings, under a hash of their path. `adopt_run` gives them their id."""
    entries = index["recordings"]
    run_keys = {key.removeprefix("run "): key for key in entries if key.startswith("run ")}
    return {
        "format_1_videos": index["videos"],
        "recordings": {key: entry for key, entry in entries.items() if key not in run_keys.values()},
        "runs": {
            path_hash: {"prefix": path_hash, "tracks": entries[key], "unwritten": {}}
            for path_hash, key in run_keys.items()
        },
        "cameras": index["cameras"],
    }


STEPS = {1: _migrate_from_1, 2: _migrate_from_2}
FORMAT = len(STEPS) + 1


def migrate_index(index: Index) -> Index:
    for version in range(index["format"], FORMAT):
        index = STEPS[version](index)
    return index


def adopt_run(runs: dict[str, Any], run_id: str, run_directory: Path) -> None:
    """Move the entry that format 2 stored for the run at `run_directory` to the key `run_id`."""
    if run_id not in runs and (entry := runs.pop(compute_fingerprint(run_directory.resolve()), None)):
        runs[run_id] = entry
