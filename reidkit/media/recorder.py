"""Buffering a stream's latest packets, so that a clip can be copied from them without encoding."""

import io
import logging
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av

from reidkit.media.container import open_container, open_file

log = logging.getLogger(__name__)

TIME_BASE = Fraction(1, 90_000)
MAX_BUFFER_BYTES = 200_000_000
START_TAG = "comment"


class _BufferedPacket(NamedTuple):
    decode_time: float
    """In seconds on the camera's timeline."""
    presentation_delay: float
    packet: av.Packet


class StreamTemplate:
    """A stream's codec and parameters. They are copied, since a connection may be closed before its clip is cut."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._container = av.open(io.BytesIO(), "w", "nut")
        self.stream = self._container.add_stream_from_template(stream, opaque=True)


@dataclass(frozen=True)
class Clip:
    """An MP4 file in memory. It holds no FFmpeg object, so it can be sent to another process."""

    content: bytes = field(repr=False)

    def write(self, path: Path) -> None:
        """Remux with the index first, so that a browser can start playing at once. FFmpeg needs a file for that."""
        with (
            open_container(io.BytesIO(self.content), format="mp4") as source,
            av.open(str(path.absolute()), "w", "mp4", container_options={"movflags": "+faststart"}) as output,
        ):
            stream = output.add_stream_from_template(source.streams.video[0], opaque=True)
            stream.time_base = TIME_BASE
            output.metadata[START_TAG] = source.metadata[START_TAG]
            for packet in source.demux(video=0):
                if packet.size:
                    packet.stream = stream
                    output.mux(packet)


def _mux_clip(template: StreamTemplate, packets: list[_BufferedPacket]) -> Clip:
    buffer, start_time, last_dts = io.BytesIO(), packets[0].decode_time, -1
    with av.open(buffer, "w", "mp4") as output:
        stream = output.add_stream_from_template(template.stream, opaque=True)
        stream.time_base = TIME_BASE
        output.metadata[START_TAG] = f"{start_time + packets[0].presentation_delay:.3f}"
        for decode_time, presentation_delay, packet in packets:
            copy = copy_packet(packet)
            copy.dts = last_dts = max(round((decode_time - start_time) / TIME_BASE), last_dts + 1)
            copy.stream, copy.time_base, copy.pts = stream, TIME_BASE, last_dts + round(presentation_delay / TIME_BASE)
            if last_dts and packet is packets[-1].packet:  # without a duration, a demuxer discards the last frame
                copy.duration = last_dts // (len(packets) - 1)
            output.mux(copy)
    return Clip(buffer.getvalue())


def read_clip_start(path: Path) -> float:
    """The time at which a clip starts, in seconds on the camera's timeline."""
    with open_file(path) as container:
        return float(container.metadata.get(START_TAG, 0))


def copy_packet(packet: av.Packet) -> av.Packet:
    copy = av.Packet(packet.size)
    copy.update(packet)
    copy.pts, copy.is_keyframe = packet.pts, packet.is_keyframe
    return copy


class Recorder:
    """Use from one thread. It buffers whole groups of pictures, from one connection at a time."""

    DEFAULT_DURATION_S = 15.0

    def __init__(self) -> None:
        self.keep_from: float | None = None
        """Packets from this time on are kept too, however old."""
        self._template: StreamTemplate | None = None
        self._groups: deque[list[_BufferedPacket]] = deque()
        self._byte_count = 0

    def add(self, template: StreamTemplate, decode_time: float, presentation_delay: float, packet: av.Packet) -> None:
        if template is not self._template or self._byte_count > MAX_BUFFER_BYTES:
            self._template, self._groups, self._byte_count = template, deque(), 0
        if packet.is_keyframe:
            self._groups.append([])
        if self._groups:
            self._groups[-1].append(_BufferedPacket(decode_time, presentation_delay, packet))
            self._byte_count += packet.size
        min_time = min(
            decode_time - self.DEFAULT_DURATION_S - 2, decode_time if self.keep_from is None else self.keep_from
        )
        while len(self._groups) > 1 and (
            self._groups[1][0].decode_time <= min_time or self._byte_count > MAX_BUFFER_BYTES / 2
        ):
            self._byte_count -= sum(entry.packet.size for entry in self._groups.popleft())

    def cut_clip(self, start: float, end: float) -> Clip | None:
        """From the last keyframe before `start`. None if there is no packet, or if MP4 cannot hold the stream."""
        groups = list(self._groups)
        first_index = max((index for index, group in enumerate(groups) if group[0].decode_time <= start), default=0)
        packets = [entry for group in groups[first_index:] for entry in group if entry.decode_time <= end]
        try:
            return _mux_clip(self._template, packets) if self._template and packets else None
        except (av.FFmpegError, ValueError) as error:
            log.warning("cannot copy a clip into MP4: %s", error)
            return None
