"""Locating the footage of a stored track."""

from collections.abc import Iterable
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.media.recorder import read_clip_start
from reidkit.media.sources import is_unchanged, starts_with
from reidkit.store.directory import get_evidence_path
from reidkit.store.rows import Source


class NoFootageError(ReidkitError):
    pass


def find_footage(
    run_directory: Path, source: Source, track_numbers: Iterable[int], time_s: float | None = None
) -> tuple[Path, float]:
    """A file that shows one of `track_numbers`, and its start on the source's timeline in seconds.

    A file at `source.path` whose content differs from the stored recording raises `NoFootageError`.
    """
    if not source.path:
        for clip in (get_evidence_path(run_directory, source.id, number, ".mp4") for number in track_numbers):
            if clip.is_file() and (time_s is None or read_clip_start(clip) <= time_s):
                return clip, read_clip_start(clip)
        raise NoFootageError("no clip was kept of it")
    if not source.path.exists():
        raise NoFootageError("its footage has gone")
    content = source.content
    if content.sha256:
        has_content = is_unchanged(source.path, content, True) or starts_with(source.path, content)
    else:
        has_content = source.has_footage
    if not has_content:
        raise NoFootageError("its footage has gone, and another recording has taken its name")
    return source.path, 0.0
