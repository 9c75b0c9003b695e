"""A directory of numbered images, read as a video."""

import configparser
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.media import MAX_VIDEO_PIXELS, check_size
from reidkit.media.footage import Footage
from reidkit.media.frame import ArrayConverter, Frame, Size
from reidkit.media.overrides import VideoOverrides
from reidkit.media.photo import is_photo, read_photo

MIN_FRAME_COUNT = 2


def find_numbered_frames(paths: Iterable[Path]) -> list[Path]:
    """The largest set of one directory's images whose names differ only in their numbers, in numeric order."""
    series = defaultdict(list)
    for path in filter(is_photo, paths):
        if numbers := re.findall(r"\d+", path.stem):
            series[re.sub(r"\d+", "#", path.stem)].append((list(map(int, numbers)), path))
    frames = max(series.values(), key=len, default=[])
    return [path for _, path in sorted(frames)] if len(frames) >= MIN_FRAME_COUNT else []


class FrameDirectory(Footage):
    """Images are decoded on demand. A damaged one is replaced by the previous one."""

    def __init__(self, directory: Path, overrides: VideoOverrides | None = None) -> None:
        super().__init__(overrides)
        try:
            image_paths = sorted(filter(is_photo, directory.iterdir()))
        except OSError as error:
            raise ReidkitError(error.strerror or str(error)) from None
        self._paths = find_numbered_frames(image_paths)
        if skipped_count := len(image_paths) - len(self._paths):
            self._add_warning(f"{skipped_count} image(s) are not named like its frames, and are left out")
        self.fps = self._select_frame_rate(_read_sequence_fps(directory))
        self._last_image = self._read_first_image()
        self._converter = ArrayConverter(self._last_image, self._overrides.aspect, self._overrides.rotate)
        self.size: Size = self._converter.size
        check_size(*self.size, MAX_VIDEO_PIXELS)
        self.width, self.height = self.size

    def read_packets(self) -> Iterator[bytes]:
        for path in self._paths:
            try:
                yield path.read_bytes()
            except OSError:  # it is reported if it is decoded
                yield b""

    def __iter__(self) -> Iterator[Frame]:
        for index, (path, content) in enumerate(zip(self._paths, self.read_packets(), strict=True)):
            self.packet_hash.add(content)
            self.frame_count, self.duration = index + 1, (index + 1) / self.fps
            self.bytes_read += len(content)
            yield Frame(index, index / self.fps, path, self)

    def read_frames_between(self, start: float, end: float) -> Iterator[Frame]:
        for index in range(max(int(start * self.fps), 0), int(min(end * self.fps + 1, len(self._paths)))):
            yield Frame(index, index / self.fps, self._paths[index], self)

    def fetch(self, path: Path) -> np.ndarray:
        try:
            self._last_image = read_photo(path)
        except ReidkitError:
            self._report_damage("some of its images are damaged")
        return self._last_image

    def to_rgb(self, image: np.ndarray, size: Size) -> np.ndarray:
        return self._converter.to_rgb(image, size)

    def to_gray(self, image: np.ndarray, size: Size) -> np.ndarray:
        return self._converter.to_gray(image, size)

    def _read_first_image(self) -> np.ndarray:
        for path in self._paths:
            with suppress(ReidkitError):
                return read_photo(path)
        raise ReidkitError("none of its numbered images can be read")


def _read_sequence_fps(directory: Path) -> float:
    """The rate in a MOTChallenge sequence's seqinfo.ini, or 0."""
    info = configparser.ConfigParser()
    try:
        info.read([directory.parent / "seqinfo.ini", directory / "seqinfo.ini"], "utf-8-sig")
        rate = info.getfloat("Sequence", "frameRate", fallback=0)
    except (configparser.Error, ValueError):
        return 0
    return rate if 0 < rate <= 1000 else 0
