"""Transcoding footage on demand: a track's segments and its preview, and the segments of a recording."""

import math
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from reidkit.errors import ReidkitError
from reidkit.reports.clips import Excerpt, compute_frame_step
from reidkit.reports.footage import NoFootageError
from reidkit.store.directory import get_evidence_path
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store
from reidkit.web.services.workspace import NotFoundError, Workspace, get_sighting, get_source

MAX_SEGMENT_S = 8.0
"""Footage is played in segments, so that the time to the first frame does not depend on its length."""
WINDOW_S = 600.0
"""The length of recording that one page shows."""
MAX_SIDE, MAX_FPS = 1024, 15
PREVIEW_S = 3.0

_transcoding_slots = threading.Semaphore(2)


def can_play(run_directory: Path, source: Source, sighting: Sighting) -> bool:
    """A quick check, which does not verify the file's content."""
    if source.path:
        return source.has_footage
    return get_evidence_path(run_directory, source.id, sighting.track, ".mp4").is_file()


def get_frame_interval(source: Source) -> float:
    """Return the seconds between two frames of the source's transcoded footage."""
    interval_s = source.duration / source.frame_count if source.path and source.frame_count and source.duration else 0.1
    return compute_frame_step(interval_s, MAX_FPS)


def list_track_segments(store: Store, sighting: Sighting) -> list[tuple[float, float]]:
    return _split_into_segments(*_get_excerpt(store, sighting).span)


def list_window_segments(source: Source, start_s: float) -> list[tuple[float, float]]:
    return _split_into_segments(start_s, max(min(start_s + WINDOW_S, source.duration), start_s))


def encode_track_segment(workspace: Workspace, track_id: int, index: int) -> bytes:
    """Return an MP4 file with the track's box drawn in."""
    with _translate_errors():
        with workspace.open_reader() as store:
            excerpt = _get_excerpt(store, get_sighting(store, track_id))
        return _encode_segment(excerpt, _split_into_segments(*excerpt.span), index)


def encode_window_segment(workspace: Workspace, video: str, start_s: float, index: int) -> bytes:
    with _translate_errors():
        with workspace.open_reader() as store:
            excerpt = Excerpt.from_source(store.directory, source := get_source(store, video))
        if start_s >= source.duration:
            raise NotFoundError(f"the video is only {source.duration:.1f} s long")
        return _encode_segment(excerpt, list_window_segments(source, start_s), index)


def encode_preview(workspace: Workspace, track_id: int) -> bytes:
    """Return a small MP4 file of the person. In a recording, it is centered on the time of the best crop."""
    with _translate_errors():
        with workspace.open_reader() as store:
            excerpt = _get_excerpt(store, sighting := get_sighting(store, track_id))
            crops = store.tracks.get_crops(track_id, 1) if get_source(store, sighting.video).path else []
        start_s = min(crops[0].time - PREVIEW_S / 2, sighting.end_s - PREVIEW_S) if crops else 0
        start_s = max(start_s, sighting.start_s, excerpt.file_start)
        end_s = min(start_s + PREVIEW_S, max(sighting.end_s, start_s + 1))
        return _encode(lambda path: excerpt.write_closeup(path, start_s, end_s))


def find_still_file(store: Store, sighting: Sighting) -> Path | None:
    """Only a live sighting has one."""
    source = get_source(store, sighting.video)
    path = get_evidence_path(store.directory, source.id, sighting.track, ".jpg")
    return path if not source.path and path.is_file() else None


def _get_excerpt(store: Store, sighting: Sighting) -> Excerpt:
    return Excerpt.from_sighting(store, get_source(store, sighting.video), sighting)


def _split_into_segments(start_s: float, end_s: float) -> list[tuple[float, float]]:
    count = max(math.ceil((end_s - start_s) / MAX_SEGMENT_S), 1)
    length_s = (end_s - start_s) / count
    return [(start_s + index * length_s, start_s + (index + 1) * length_s) for index in range(count)]


def _encode_segment(excerpt: Excerpt, segments: list[tuple[float, float]], index: int) -> bytes:
    if not 0 <= index < len(segments):
        raise NotFoundError("the clip has no such part")
    return _encode(lambda path: excerpt.write(path, *segments[index], MAX_SIDE, "ultrafast", MAX_FPS))


def _encode(write: Callable[[Path], None]) -> bytes:
    with _transcoding_slots, tempfile.TemporaryDirectory() as directory:
        write(path := Path(directory, "clip.mp4"))
        if not path.exists():
            raise NotFoundError("no footage was kept of that time")
        return path.read_bytes()


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except NoFootageError as error:
        raise NotFoundError(f"this cannot be played: {error}") from None
    except NotFoundError:
        raise
    except (av.FFmpegError, ReidkitError) as error:  # the message may contain the recording's path
        cause = error.strerror if isinstance(error, av.FFmpegError) else str(error).rpartition(": ")[2]
        raise ReidkitError(f"the footage cannot be read: {cause}") from None
