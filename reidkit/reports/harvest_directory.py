"""A harvest: a directory of crops for each track or identity, which `train` and `eval` read."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from reidkit.errors import UsageError
from reidkit.files import check_format, write_atomically
from reidkit.reports.harvest_migrations import FORMAT, migrate_index
from reidkit.store.directory import HARVEST_INDEX, is_empty_directory, lock_run, make_private
from reidkit.tracking.track import Crop

MIN_QUALITY = 0.3


class HarvestDirectory:
    """Its index records what has been added, so that tracks which the user has sorted or deleted stay that way."""

    def __init__(self, directory: Path) -> None:
        self.directory, index_path = directory, directory / HARVEST_INDEX
        index = json.loads(index_path.read_bytes()) if index_path.exists() else {"format": FORMAT}
        check_format(directory, index["format"], FORMAT)
        index = migrate_index(index)
        self.format_1_videos: dict[str, str] = index.get("format_1_videos", {})
        self.recordings: dict[str, dict[str, Any]] = index.get("recordings", {})
        """By SHA-256: each video's name, content, background, camera number and tracks."""
        self.runs: dict[str, dict[str, Any]] = index.get("runs", {})
        """By run id: the `prefix` of its file names, and the files of its `tracks` and `unwritten` tracks by id."""
        self.cameras: dict[str, int] = index.get("cameras", {})
        self.track_count = self.crop_count = 0
        """Added since this was opened."""

    def save_index(self) -> None:
        index = {name: getattr(self, name) for name in ("format_1_videos", "recordings", "runs", "cameras")}
        with write_atomically(self.directory / HARVEST_INDEX) as partial_path:
            partial_path.write_text(json.dumps({"format": FORMAT} | index))

    def get_camera_number(self, camera: str) -> int:
        return self.cameras.setdefault(camera, len(self.cameras) + 1)

    def write_crops(self, crops_by_file: dict[str, Crop]) -> None:
        for name, crop in crops_by_file.items():
            (self.directory / name).parent.mkdir(exist_ok=True)
            (self.directory / name).write_bytes(crop.jpeg)
        self.track_count += bool(crops_by_file)
        self.crop_count += len(crops_by_file)

    def remove_unsorted_files(self, files: list[str]) -> bool:
        """Remove a track's `files`, unless the user has moved or deleted any of them."""
        paths = [self.directory / name for name in files]
        if not all(path.is_file() and path.resolve().is_relative_to(self.directory.resolve()) for path in paths):
            return False
        self.remove_paths(paths)
        return True

    def remove_paths(self, paths: Iterable[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # The directory is not empty.
                path.parent.rmdir()


def name_crops(
    person: str, recording_hash: str, track_number: int, camera_number: int, crops: Iterable[Crop]
) -> dict[str, Crop]:
    """The clear `crops` by path, relative to the harvest. File names are unique across harvests."""
    stem = f"{person}/{track_number:05}_c{camera_number}_t{recording_hash[:8]}"
    clear_crops = sorted((crop for crop in crops if crop.quality >= MIN_QUALITY), key=lambda crop: crop.time)
    return {f"{stem}_{round(1000 * crop.time):09}.jpg": crop for crop in clear_crops}


def check_harvest(directory: Path) -> None:
    if not (directory / HARVEST_INDEX).is_file() and not is_empty_directory(directory):
        raise UsageError(f"{directory}: exists and is not a harvest; choose another --out")


@contextmanager
def open_harvest(directory: Path) -> Iterator[HarvestDirectory]:
    check_harvest(directory)
    if is_empty_directory(directory):
        make_private(directory)
    with lock_run(directory):
        harvest = HarvestDirectory(directory)
        harvest.save_index()
        yield harvest


def remove_run_tracks(directory: Path, run_id: str, track_ids: Iterable[int]) -> int:
    """Delete the crops of a run's tracks, wherever in the harvest they have been sorted. Returns their number."""
    if not (directory / HARVEST_INDEX).is_file():
        return 0
    with open_harvest(directory) as harvest:
        entry, keys = harvest.runs.get(run_id, {"tracks": {}, "unwritten": {}}), list(map(str, track_ids))
        files = [name for key in keys for name in entry["tracks"].pop(key, []) + entry["unwritten"].pop(key, [])]
        names = {Path(name).name for name in files}
        paths = [path for path in directory.rglob("*.jpg") if path.name in names] if names else []
        harvest.remove_paths(paths)
        harvest.save_index()
    return len(paths)
