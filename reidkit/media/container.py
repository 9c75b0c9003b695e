"""Opening a file or a stream with FFmpeg, and selecting its video stream."""

import io
from pathlib import Path
from typing import Any

import av

from reidkit.errors import ReidkitError
from reidkit.media import MAX_VIDEO_PIXELS, check_size

# Before version 19, PyAV refuses a file whose tags are not UTF-8; since then it has no such option.
_METADATA_OPTIONS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


class _HxvtReader(io.BufferedReader):
    """Some cameras mark H.265 as HXVS, which FFmpeg takes for H.264."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))

    def read(self, size: int | None = -1) -> bytes:
        is_at_start, content = self.tell() == 0, super().read(size)
        return b"HXVT" + content[4:] if is_at_start else content


def open_container(source: Any, **arguments: Any) -> av.container.InputContainer:
    return av.open(source, "r", **arguments, **_METADATA_OPTIONS)


def open_file(path: Path, **arguments: Any) -> av.container.InputContainer:
    """An unusable file raises `ReidkitError` with the cause, which omits the path."""
    try:
        with path.open("rb") as file:
            header = file.read(40)
        if not header:
            raise ReidkitError("the file is empty")
        # FFmpeg takes the first for a single photo, and the second for a corrupt elementary stream.
        input_format = "mjpeg" if path.suffix.lower() in (".mjpeg", ".mjpg") else None
        if header[:4] in (b"HXVS", b"HXVT") and "hxvs" in av.formats_available:
            input_format = "hxvs"
            if b"\0\0\1\x40\1" in header[32:]:  # an H.265 parameter set
                return open_container(_HxvtReader(path), format=input_format, **arguments)
        # A playlist under a video's name must not open network URLs.
        options = {"protocol_whitelist": "file"}
        return open_container(str(path.absolute()), format=input_format, container_options=options, **arguments)
    except OSError as error:
        raise ReidkitError(error.strerror or str(error)) from None
    except av.FFmpegError:
        if header[4:8] == b"ftyp":
            raise ReidkitError("an MP4 file without its index, as left by an interrupted recording") from None
        raise ReidkitError("not a video, or one in an unknown or encrypted format") from None


def is_still_image(container: av.container.InputContainer) -> bool:
    return container.format.name == "image2" or container.format.name.endswith("_pipe")


def list_video_streams(container: av.container.InputContainer) -> list[av.VideoStream]:
    """The video streams, largest first, without cover art and thumbnails."""
    if is_still_image(container) or container.format.name == "tty":
        raise ReidkitError("a photo or a text, not a video")
    streams = [
        stream for stream in container.streams.video if not stream.disposition & av.stream.Disposition.attached_pic
    ]
    if not streams:
        raise ReidkitError("the file has audio but no video" if container.streams.audio else "holds no video")
    if not (streams := [stream for stream in streams if stream.codec_context is not None]):
        raise ReidkitError("there is no decoder for its video codec")
    if len(streams) > 1:
        max_duration = max(get_declared_duration(stream) or 0 for stream in streams)
        full_streams = [
            stream
            for stream in streams
            if stream.frames != 1 and (get_declared_duration(stream) or max_duration) > min(max_duration / 20, 1)
        ]
        streams = sorted(
            full_streams or streams,
            key=lambda stream: (
                (get_declared_duration(stream) or max_duration) < max_duration / 2,
                -stream.codec_context.width * stream.codec_context.height,
            ),
        )
    check_size(streams[0].codec_context.width, streams[0].codec_context.height, MAX_VIDEO_PIXELS)
    return streams


def get_declared_duration(stream: av.VideoStream) -> float | None:
    """A stream's duration in seconds, if the header declares it."""
    time_base = float(stream.time_base or 0)
    is_matroska = "matroska" in stream.container.format.name
    try:  # Matroska's tag comes first, since FFmpeg gives a single-frame stream the whole file's duration
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":") if is_matroska else ())
    except (KeyError, ValueError):
        ticks = stream.frames if stream.container.format.name == "avi" else stream.duration
        return ticks * time_base if ticks else None
    return 3600 * hours + 60 * minutes + seconds - (stream.start_time or 0) * time_base


def has_trailing_hxvs_index(path: Path) -> bool:
    """Whether an HXVS file's chunks are contiguous up to its index, which FFmpeg reports as invalid data."""
    with path.open("rb") as file:
        file.seek(16)
        while (chunk_header := file.read(16))[:4] in (b"HXVF", b"HXAF"):
            file.seek(int.from_bytes(chunk_header[4:8], "little"), io.SEEK_CUR)
    return chunk_header[:4] == b"HXFI"
