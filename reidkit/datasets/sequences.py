"""MOTChallenge sequences: directories of numbered frames, with the ground truth in gt/gt.txt."""

import configparser
from pathlib import Path
from typing import NamedTuple

from reidkit.directories import list_subdirectories
from reidkit.errors import UsageError

INFO_FILE = "seqinfo.ini"


class MotSequence(NamedTuple):
    frames_directory: Path
    truth_path: Path
    frame_count: int


def find_sequences(directory: Path) -> list[MotSequence]:
    """The directory itself, or its subdirectories. Any other data set has none."""
    if not directory.is_dir():
        return []
    return [
        _read_sequence(path) for path in [directory, *list_subdirectories(directory)] if (path / INFO_FILE).is_file()
    ]


def _read_sequence(directory: Path) -> MotSequence:
    info = configparser.ConfigParser(interpolation=None)
    try:
        info.read(directory / INFO_FILE, "utf-8-sig")
        frames_directory, frame_count = (
            info.get("Sequence", "imDir", fallback="img1"),
            info.getint("Sequence", "seqLength"),
        )
    except (configparser.Error, ValueError):
        raise UsageError(f"{directory / INFO_FILE}: expected a section [Sequence] with a number seqLength") from None
    if not (truth_path := directory / "gt" / "gt.txt").is_file():
        raise UsageError(
            f"{directory}: has no gt/gt.txt; MOTChallenge publishes true boxes for training sequences only"
        )
    return MotSequence(directory / frames_directory, truth_path, frame_count)
