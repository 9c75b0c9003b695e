"""Decoding one connection to a live camera, on this machine's clock."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

import av

from reidkit.media import MAX_VIDEO_PIXELS, check_size
from reidkit.media.container import is_still_image
from reidkit.media.frame import VideoConverter
from reidkit.media.nvdec import open_live_decoder
from reidkit.media.overrides import VideoOverrides

MAX_JITTER_S = 2.0
MAX_DRIFT = 0.01
"""The fraction by which a camera's clock may run slow before its times lag."""


class LiveClock:
    """Times that are spaced like the camera's timestamps, and stay with this machine's clock however those drift."""

    def __init__(self) -> None:
        self.offset, self._previous_time = math.inf, -math.inf

    def __call__(self, timestamp: float | None, arrival_time: float) -> float:
        capture_time = arrival_time
        if timestamp is not None:
            # The frame with the lowest latency gives the best estimate of the offset.
            lag = arrival_time - timestamp - self.offset
            if 0 <= lag <= MAX_JITTER_S:
                self.offset += min(lag, MAX_DRIFT * max(arrival_time - self._previous_time, 0))
            else:
                self.offset = arrival_time - timestamp
            capture_time = timestamp + self.offset
        if capture_time > self._previous_time - MAX_JITTER_S:  # any further back, and this machine's clock has been set
            capture_time = max(capture_time, self._previous_time + 1e-4)
        self._previous_time = capture_time
        return capture_time


class Decoder:
    """Decodes the packets of one connection, also after that has been closed."""

    def __init__(
        self, container: av.container.InputContainer, stream: av.VideoStream, overrides: VideoOverrides, nvdec: bool
    ) -> None:
        self._codec = (nvdec and open_live_decoder(stream)) or stream.codec_context
        self._codec.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
        # Each additional thread adds a frame of latency, so only large frames get them.
        self._codec.thread_type, self._codec.thread_count = "AUTO", 3 if self._codec.height > 1200 else 1
        has_no_timestamps = container.format.name.endswith("jpeg") or is_still_image(container)
        self._time_base = 0 if has_no_timestamps else float(stream.time_base or 0)
        self._pixel_aspect, self._overrides = float(stream.sample_aspect_ratio or 1), overrides
        self._clock = LiveClock()
        self._converters: dict[tuple[int, int], VideoConverter] = {}
        self.decoded_at: float | None = None

    def __call__(
        self, packet: av.Packet | None, arrival_time: float
    ) -> Iterator[tuple[float, av.VideoFrame, VideoConverter]]:
        with suppress(av.FFmpegError):  # the next keyframe resets the decoder
            for av_frame in self._codec.decode(packet):
                self.decoded_at = time.monotonic()
                if (size := (av_frame.width, av_frame.height)) not in self._converters:
                    self._converters = {
                        size: VideoConverter(
                            av_frame, self._pixel_aspect, self._overrides.aspect, self._overrides.rotate
                        )
                    }
                check_size(*self._converters[size].size, MAX_VIDEO_PIXELS)
                timestamp = av_frame.pts * self._time_base if self._time_base and av_frame.pts is not None else None
                yield self._clock(timestamp, arrival_time), av_frame, self._converters[size]

    def get_packet_times(self, packet: av.Packet, arrival_time: float) -> tuple[float, float]:
        """A packet's decode time, and its presentation delay, in seconds."""
        if not self._time_base or packet.pts is None or math.isinf(self._clock.offset):
            return arrival_time, 0
        decode_timestamp = packet.pts if packet.dts is None else packet.dts
        return decode_timestamp * self._time_base + self._clock.offset, max(
            packet.pts - decode_timestamp, 0
        ) * self._time_base
