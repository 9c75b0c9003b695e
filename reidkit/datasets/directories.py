"""Finding the images in a directory, and the people and cameras that their paths name."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from reidkit.datasets.samples import Sample
from reidkit.directories import walk_files
from reidkit.errors import ReidkitError, UsageError
from reidkit.media.photo import is_photo

MARKET_NAME = re.compile(r"(-1|\d+)_c(\d+)[s_.]")
CAMERA_NAME = re.compile(r"(?:cam|camera|view|ch|channel)(?:[ _-]?(\d+)|[ _-].+)", re.IGNORECASE)
SHORT_CAMERA_NAME = re.compile(r"c(\d+)", re.IGNORECASE)
HARVESTED_TRACK = re.compile(r"(?<=/)\d{5,}_c\d+_t[0-9a-f]{8}(?=_)|(?<=-)[0-9a-f]{8}-track\d{5,}(?=/frame\d{7})")
"""The part of a harvested crop's path that names its track, in the harvest's formats 2 and 1."""


def list_images(directory: Path) -> list[Path]:
    """Every image below `directory`, in a fixed order, without hidden files."""
    if not Path(directory).is_dir():
        raise UsageError(f"{directory}: no such directory")
    return list(filter(is_photo, walk_files(Path(directory))))


def parse_track_id(path: Path) -> str:
    return match[0] if (match := HARVESTED_TRACK.search("/" + "/".join(path.parts[-2:]))) else ""


def read_people(directory: Path) -> list[Sample]:
    """Read the layouts PERSON/, PERSON/CAMERA/ and CAMERA/PERSON/.

    A file name like `0002_c1s1_000451_03.jpg` gives whichever of the two the directories do not. Person -1 is junk.
    """
    paths = list_images(directory)
    parent_names = [path.parts[len(directory.parts) : -1] for path in paths]
    camera_level = _find_camera_level(directory, set(parent_names))
    samples = []
    for path, names in zip(paths, map(list, parent_names), strict=True):
        match = MARKET_NAME.match(path.name)
        if camera_level is not None:
            camera = _parse_camera_number(names.pop(camera_level))
        else:
            camera = int(match[2]) if match else 0
        if not (person := names[0] if names else match and match[1]):
            raise ReidkitError(f"{path}: its path names no person; use a directory for each person, or a CSV list")
        if person != "-1":
            samples.append(Sample(path, person, camera, parse_track_id(path)))
    return samples


def _find_camera_level(directory: Path, parent_names: set[Sequence[str]]) -> int | None:
    """0 for CAMERA/PERSON, 1 for PERSON/CAMERA, and None if no level of directories names cameras."""
    depth = min(map(len, parent_names), default=0)
    for level in range(min(depth, 2)):
        names = {parents[level] for parents in parent_names}
        if all(CAMERA_NAME.fullmatch(name) or (depth > 1 and SHORT_CAMERA_NAME.fullmatch(name)) for name in names):
            return level
    if depth > 1:
        # A few cameras that see the same people cannot be told from a few people with numbered tracks.
        pairs = {parents[:2] for parents in parent_names}
        inner_counts = Counter(inner for _, inner in pairs)
        shared_names = sorted(name for name, count in inner_counts.items() if count > 1)
        if len(shared_names) > len({outer for outer, _ in pairs}):
            raise UsageError(
                f"{directory}: several subdirectories hold {shared_names[0]!r}, so they may be cameras or people; "
                "name cameras' directories cam_NAME, or give a CSV list"
            )
    return None


def _parse_camera_number(name: str) -> int:
    """The same for every part of a data set, whichever cameras that part has."""
    match = CAMERA_NAME.fullmatch(name) or SHORT_CAMERA_NAME.fullmatch(name)
    return int(match[1]) if match and match[1] else zlib.crc32(name.lower().encode(errors="replace")) >> 1
