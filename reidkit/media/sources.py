"""From the SOURCEs that a user types to a list of recordings."""

import hashlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from reidkit.directories import format_path, walk_files
from reidkit.errors import ReidkitError, UsageError
from reidkit.files import compute_fingerprint, compute_sha256
from reidkit.media.content import Content
from reidkit.media.footage import Footage
from reidkit.media.frame_directory import FrameDirectory, find_numbered_frames
from reidkit.media.overrides import VideoOverrides
from reidkit.media.video import WHOLE_FILE, Video, VideoSegment

log = logging.getLogger(__name__)

VIDEO_SUFFIX = re.compile(
    r"\.(h?26[45]|3g[2p]|asf|avi|dav|dv|f4v|flv|hevc|ivf|m2ts?|m[24]v|mjpe?g|mkv|mod|mov|mp4|mpe?g|mts|mxf|ogv|qt|ts"
    r"|vob|webm|wmv|y4m)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class VideoFile:
    """A video file, or a directory of numbered frames."""

    path: Path
    name: str
    """The path relative to the common parent of all sources."""
    size: int
    version: str
    """Changes whenever the file does, even if its size and date are put back."""

    def compute_sha256(self) -> str:
        """Of the first `size` bytes of a file; for a directory, of its frames' hashes in order."""
        if not self.path.is_dir():
            return compute_sha256(self.path, self.size)
        return hashlib.sha256(
            "".join(map(compute_sha256, find_numbered_frames(self.path.iterdir()))).encode()
        ).hexdigest()


def open_footage(
    path: Path,
    overrides: VideoOverrides | None = None,
    threads: int = 1,
    nvdec: bool = False,
    segment: VideoSegment = WHOLE_FILE,
) -> Footage:
    return FrameDirectory(path, overrides) if path.is_dir() else Video(path, overrides, threads, nvdec, segment)


def is_live(source: str | Path) -> bool:
    """A URL, a camera device or a camera's number, unless a file or directory has that very name.

    A mistyped URL with a password counts too, so that it is not quoted as a missing file.
    """
    if os.path.isfile(source) or os.path.isdir(source):  # noqa: PTH112, PTH113  (these accept any text)
        return False
    return bool(re.match(r"\s*[A-Za-z][A-Za-z0-9+]+://|.{2,}:.*@|/dev/(video|v4l/)|\d{1,2}$", str(source)))


def to_absolute_path(source: str | Path) -> Path:
    return Path(os.path.abspath(source))  # noqa: PTH100  (links keep their own names)


def find_videos(
    sources: Sequence[str | Path], skip: Callable[[Path], bool] = lambda directory: False, beside: Path | None = None
) -> tuple[Path, list[VideoFile]]:
    """The sources' common parent, and each recording in them once, without the subdirectories that `skip` selects.

    With `beside`, the common parent also contains that path.
    """
    if not sources:
        raise UsageError("give at least one video file or directory")
    if any(map(is_live, sources)):  # not quoted, since a URL may hold a password
        raise UsageError("this takes video files and directories, not streams or cameras")
    input_paths = list(map(to_absolute_path, sources))
    for source, path in zip(sources, input_paths, strict=True):
        if not source or not (path.is_file() or path.is_dir()):
            raise UsageError(f"{source}: no such file or directory")
    skipped_suffixes: Counter[str] = Counter()
    recordings = {
        source: _list_recordings(source, skip, skipped_suffixes) if source.is_dir() else [source]
        for source in sorted(input_paths)
    }
    suffix_summary = ", ".join(f"{count} {suffix}" for suffix, count in skipped_suffixes.most_common(5))
    if not any(recordings.values()):
        hint = f" (it holds {suffix_summary}; name a file itself to have it tried)" if skipped_suffixes else ""
        raise UsageError(f"no video files in {', '.join(map(str, sources))}{hint}")
    if skipped_suffixes:
        log.info("Skipping files that are not named like videos: %s", suffix_summary)
    parent_directories = [source.parent if source in paths else source for source, paths in recordings.items()]
    root = Path(os.path.commonpath([*parent_directories, *([beside] if beside else [])]))
    unique_paths = {os.path.realpath(path): path for paths in reversed(recordings.values()) for path in reversed(paths)}
    return root, sorted((describe_file(path, root) for path in unique_paths.values()), key=lambda video: video.name)


def _list_recordings(directory: Path, skip: Callable[[Path], bool], skipped_suffixes: Counter[str]) -> list[Path]:
    """Its video files, or else its frame directories. Beside videos, those hold a recorder's thumbnails."""

    def log_unreadable(error: OSError) -> None:
        log.warning("%s: %s", error.filename, error.strerror)

    videos, other_files = [], defaultdict(list)
    for path in walk_files(directory, skip, log_unreadable):
        videos.append(path) if VIDEO_SUFFIX.fullmatch(path.suffix) else other_files[path.parent].append(path)
    sequences = [] if videos else [parent for parent, paths in other_files.items() if find_numbered_frames(paths)]
    for parent in other_files.keys() - set(sequences):
        skipped_suffixes.update(format_path(path.suffix.lower()) or "no extension" for path in other_files[parent])
    return videos or sequences


def describe_file(path: Path, root: Path) -> VideoFile:
    files = find_numbered_frames(path.iterdir()) if path.is_dir() else [path]
    stats = [file.stat() if file.exists() else file.lstat() for file in files]  # a broken link fails later, by name
    version = compute_fingerprint([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])
    size = sum(stat.st_size for stat in stats)
    return VideoFile(path, format_path(path.relative_to(root).as_posix()), size, version)


def is_unchanged(path: Path, content: Content, thoroughly: bool = False) -> bool:
    """Whether the recording at `path` still holds `content`. One that has been touched is read only if `thoroughly`."""
    try:
        file = describe_file(path, path.parent)
        if file.size != content.size:
            return False
        return file.version == content.version or not thoroughly or file.compute_sha256() == content.sha256
    except OSError:
        return False


def starts_with(path: Path, content: Content) -> bool:
    """Whether the recording at `path` holds all of `content`, and perhaps more."""
    try:
        with open_footage(path) as footage:
            return bool(content.head) and content.is_start_of(footage.read_packets())
    except ReidkitError:
        return False
