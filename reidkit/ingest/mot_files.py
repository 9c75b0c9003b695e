"""Finding and parsing the MOTChallenge file that holds a video's tracks."""

import math
import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.files import compute_sha256
from reidkit.tracking.track import Box

FrameBoxes = dict[int, dict[int, Box]]
"""By frame index and track id. Frames and pixels count from 0."""
MAX_TRACK_ID = 10**12
GROUND_TRUTH_COLUMNS, PEDESTRIAN_CLASS = 9, 1


def find_mot_file(location: Path, video_path: Path) -> Path:
    """`location` itself if it is a file. In a directory, the `.txt` file that shares most of the video's path.

    If there is none, this returns the expected path, so that reading it fails for this video only.
    """
    if not location.is_dir():
        return location
    path = video_path.parent if video_path.name == "img1" else video_path
    subpaths = [Path(*path.parts[first_part:]) for first_part in range(1, len(path.parts))]
    candidates = (location / name for subpath in subpaths for name in (f"{subpath}.txt", subpath.with_suffix(".txt")))
    return next(filter(os.path.isfile, candidates), location / f"{path.stem}.txt")


def hash_mot_file(path: Path) -> str:
    """Empty if it cannot be read. `read_mot_file` reports the cause."""
    with suppress(OSError):
        return compute_sha256(path)
    return ""


def read_mot_file(path: Path) -> FrameBoxes:
    """Rows are `frame, id, left, top, width, height, ...`. Of ground truth, only the active pedestrians count."""
    frames: FrameBoxes = defaultdict(dict)
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for line_number, line in enumerate(file, 1):
                is_header = line_number == 1 and line.lstrip('" \t')[:1].isalpha()
                if line.strip() and not (is_header or line.startswith("#")):
                    try:
                        _add_row(frames, re.findall(r'[^\s,;"]+', line))
                    except ValueError as error:
                        raise ReidkitError(f"{path}, line {line_number}: {error}") from None
    except OSError as error:
        raise ReidkitError(f"{path}: {error.strerror}") from None
    return dict(frames)


def _add_row(frames: FrameBoxes, cells: list[str]) -> None:
    try:
        frame, track_id, left, top, width, height = values = list(map(float, cells[:6]))
    except ValueError:
        raise ValueError("expected the numbers frame, id, left, top, width, height") from None
    if not all(map(math.isfinite, values)) or width < 0 or height < 0:
        raise ValueError("the box must be finite, with a width and a height >= 0")
    if frame < 1 or not frame.is_integer():
        raise ValueError(f"the frame must be an integer >= 1, got {frame:g}")
    if not (0 <= track_id <= MAX_TRACK_ID and track_id.is_integer()):
        raise ValueError(f"the track id must be an integer >= 0, got {track_id:g}; detections have none")
    if len(cells) == GROUND_TRUTH_COLUMNS and (float(cells[6]) == 0 or float(cells[7]) > PEDESTRIAN_CLASS):
        return
    if int(track_id) in frames[int(frame) - 1]:
        raise ValueError(f"track {track_id:.0f} has two boxes in frame {frame:.0f}")
    frames[int(frame) - 1][int(track_id)] = left - 1, top - 1, left - 1 + width, top - 1 + height
