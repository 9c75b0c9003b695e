"""Live cameras: reconnected after every failure, and with bounded latency.

One thread only receives packets, so that it knows when each arrived however busy the machine is. Another decodes them,
and drops what has waited too long.
"""

import errno
import logging
import math
import re
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import NamedTuple

import av
import av.logging

from reidkit.errors import LoginError, ReidkitError, UsageError
from reidkit.media.address import Address, is_playlist_url
from reidkit.media.container import is_still_image, list_video_streams, open_container
from reidkit.media.decoder import MAX_JITTER_S, Decoder
from reidkit.media.frame import Frame
from reidkit.media.freeze import FreezeDetector
from reidkit.media.overrides import VideoOverrides
from reidkit.media.recorder import Recorder, StreamTemplate, copy_packet

log = logging.getLogger(__name__)

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps")
TIMEOUT_S = 5.0
MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 0.5, 4.0
MAX_LOGIN_RETRY_DELAY_S = 60.0
"""Cameras lock an account after a few wrong passwords in a row."""
KEYFRAME_TIMEOUT_S = 30.0
MAX_AGE_S = 1.0
"""A frame that has waited longer is dropped."""
MAX_QUEUED_PACKETS = 500
WARNING_INTERVAL_S = 600.0
SNAPSHOT_INTERVAL_S = 0.3
MIN_FREEZE_DURATION_S = 10.0
"""A stream whose image is identical for this long, or for twice the timeout, is frozen."""

_PROBE_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
_RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
_FROZEN_MESSAGE = "the image is frozen: the camera repeats it exactly"
_LOGIN_MESSAGE = "the camera refuses the user name or password"
_TLS_MESSAGE = "TLS failed; for a self-signed certificate, set 'verify_tls: false' in site.yaml"


def get_digest_hint(av_version: str) -> str:
    """The FFmpeg in PyAV's wheels answers SHA-256 digest challenges from PyAV 19.1 on."""
    if tuple(map(int, re.findall(r"\d+", av_version)[:2])) >= (19, 1):
        return ""
    return "; if they are right, set the camera's digest authentication to MD5, since PyAV before 19.1 has no SHA-256"


def parse_camera_address(text: str) -> Address:
    """A URL, a device such as /dev/video0, or a device's number. A device has no scheme."""
    if not re.fullmatch(r"\d{1,2}|/dev/\S+", text):
        return Address.parse(text, SCHEMES)
    if sys.platform != "linux":
        raise UsageError("camera devices work on Linux only; serve the camera over RTSP")
    return Address("", f"/dev/video{text}" if text.isdigit() else text)


class StreamOptions(NamedTuple):
    timeout: float = TIMEOUT_S
    overrides: VideoOverrides = VideoOverrides()
    verify_tls: bool = True
    nvdec: bool = False


class _QueuedPacket(NamedTuple):
    decoder: Decoder
    template: StreamTemplate | None
    packet: av.Packet | None
    """None ends the connection."""
    arrival_time: float


class Stream:
    """Run `receive` in one thread and iterate over `read_frames` in another. Both end once `stop` is set.

    Frames' times count from `zero`, in seconds since 1970, which is by default when the first frame was taken.
    """

    def __init__(
        self,
        name: str,
        address: Address,
        stop: threading.Event,
        options: StreamOptions = StreamOptions(),  # noqa: B008  (it is immutable)
        recorder: Recorder | None = None,
    ) -> None:
        self.name, self.address = name, address
        self.start_epoch: float | None = None
        self.received_count = self.dropped_count = self.connection_count = 0
        self._problem = "not connected yet"
        self._stop, self._options, self._timeout, self._recorder = stop, options, options.timeout, recorder
        self._verify_tls = options.verify_tls and address.scheme.endswith("s")
        self._freeze_detector = FreezeDetector(max(MIN_FREEZE_DURATION_S, 2 * options.timeout))
        self._queue: deque[_QueuedPacket] = deque()
        self._queue_changed = threading.Condition()
        self._is_recording = self._has_ended = False
        self._last_warning_time = -math.inf

    @property
    def error_message(self) -> str:
        """Empty while frames arrive."""
        return self._problem or _FROZEN_MESSAGE * self._freeze_detector.is_frozen

    def receive(self) -> None:
        retry_delay = MIN_RETRY_DELAY_S
        while not self._stop.is_set() and not self._is_recording:
            start_time, connection_count = time.monotonic(), self.connection_count
            try:
                self._connect()
                problem = "" if self._is_recording or self._stop.is_set() else "the stream has ended"
            except Exception as error:  # PyAV's errors hold the URL, so none may propagate
                problem = self._describe_error(error)
            if problem and problem != self._problem:
                log.warning("%s: %s%s", self.name, problem, "" if self._is_recording else "; trying again")
            self._problem = problem
            if self.connection_count > connection_count and time.monotonic() - start_time > MAX_RETRY_DELAY_S:
                retry_delay = MIN_RETRY_DELAY_S
            if not self._is_recording:
                self._stop.wait(retry_delay)
            retry_delay = (
                min(4 * retry_delay, MAX_LOGIN_RETRY_DELAY_S)
                if problem.startswith(_LOGIN_MESSAGE)
                else min(2 * retry_delay, MAX_RETRY_DELAY_S)
            )
        self._has_ended = True

    def read_frames(self, on_latency: Callable[[float], None] = lambda seconds: None) -> Iterator[Frame | None]:
        """None marks a disconnection. `on_latency` gets the seconds from each frame's arrival until it is processed."""
        current_decoder, index = None, 0
        while not self._stop.is_set() and (not self._has_ended or self._queue):
            with self._queue_changed:
                if not self._queue_changed.wait_for(lambda: self._queue, 0.2):
                    continue
                decoder, template, packet, arrival_time = self._queue.popleft()
            if current_decoder and decoder is not current_decoder:
                yield None
            arrival_epoch = time.time() - (time.monotonic() - arrival_time)
            for capture_time, av_frame, converter in decoder(packet, arrival_epoch):
                self.start_epoch = capture_time if self.start_epoch is None else self.start_epoch
                frame, index = Frame(index, capture_time - self.start_epoch, av_frame, converter), index + 1
                if time.monotonic() - arrival_time > MAX_AGE_S:
                    self._count_dropped(1)
                else:
                    yield from self._filter_frozen(frame, av_frame.key_frame)
                    on_latency(time.monotonic() - arrival_time)
            if self._recorder and template and packet is not None:
                decode_time, delay = decoder.get_packet_times(packet, arrival_epoch)
                self._recorder.add(template, decode_time - (self.start_epoch or arrival_epoch), delay, packet)
            current_decoder = None if packet is None else decoder
            if packet is None:
                yield None

    def _filter_frozen(self, frame: Frame, is_keyframe: bool) -> Iterator[Frame | None]:
        was_frozen = self._freeze_detector.is_frozen
        if not self._freeze_detector.update(frame, is_keyframe):
            yield frame
        elif not was_frozen:
            log.warning("%s: %s", self.name, _FROZEN_MESSAGE)
            yield None

    def _describe_error(self, error: Exception) -> str:
        """A message from a fixed set, which therefore contains no part of the URL."""
        if isinstance(error, av.ExitError | TimeoutError):
            return f"no frame for {self._timeout:g} s"
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            return _LOGIN_MESSAGE + get_digest_hint(av.__version__)
        if isinstance(error, LoginError):
            return _LOGIN_MESSAGE
        if isinstance(error, ssl.SSLError):
            return _TLS_MESSAGE if isinstance(error, ssl.SSLCertVerificationError) else f"TLS failed ({error.reason})"
        if isinstance(error, av.FFmpegError) and error.errno == errno.EIO and self._verify_tls:
            return _TLS_MESSAGE
        if isinstance(error, ReidkitError):
            return str(error)
        return (isinstance(error, av.FFmpegError | OSError) and error.strerror) or type(error).__name__

    def _open_directly(self) -> av.container.InputContainer:
        scheme = self.address.scheme
        source, input_format = (self.address.to_url(), None) if scheme else (self.address.host, "v4l2")
        options = _PROBE_OPTIONS | (_RTSP_OPTIONS if scheme.startswith("rtsp") else {})
        if scheme.endswith("s"):  # FFmpeg's own default depends on its version
            ca_file = ssl.get_default_verify_paths().cafile
            options |= {"tls_verify": str(int(self._verify_tls))} | ({"ca_file": ca_file} if ca_file else {})
        return open_container(source, format=input_format, container_options=options, timeout=self._timeout)

    def _open_container(self, stack: ExitStack) -> av.container.InputContainer:
        """HLS goes through `HlsClient`. A URL that does not end like a playlist's is first tried directly."""
        is_http, direct_error = self.address.scheme.startswith("http"), None
        if not (is_http and is_playlist_url(self.address.path)):
            try:
                container = self._open_directly()
            except av.InvalidDataError as error:
                if not is_http:
                    raise
                direct_error = error
            else:
                if container.format.name != "hls":
                    return stack.enter_context(container)
                container.close()
        from reidkit.media.hls import HlsClient  # httpx is slow to import

        client = stack.enter_context(
            closing(HlsClient(self.address, self._options.verify_tls, self._timeout, self._stop))
        )
        if direct_error and not client.is_playlist():
            raise direct_error
        return stack.enter_context(client.open_playlist(_PROBE_OPTIONS))

    def _connect(self) -> None:
        av.logging.set_level(None)  # FFmpeg's log quotes the URL, in case the calling program has turned it on
        scheme = self.address.scheme
        with ExitStack() as stack:
            container = self._open_container(stack)
            is_snapshot_source = scheme.startswith("http") and is_still_image(container)
            stream = container.streams.video[0] if is_snapshot_source else list_video_streams(container)[0]
            decoder = Decoder(container, stream, self._options.overrides, self._options.nvdec)
            has_keyframe, start_time = False, time.monotonic()
            template = StreamTemplate(stream) if self._recorder else None
            try:
                for packet in self._poll_snapshots() if is_snapshot_source else self._read_packets(container, stream):
                    if not scheme:  # a device's packets point into driver memory, which is freed on close
                        packet = copy_packet(packet)
                    packet.is_keyframe |= not scheme or is_snapshot_source
                    if has_keyframe := has_keyframe or packet.is_keyframe:
                        self._enqueue_packet(decoder, template, packet)
                    if self._problem and decoder.decoded_at:
                        self._problem, self.connection_count = "", self.connection_count + 1
                        log.info("%s: connected to %s", self.name, self.address)
                    if time.monotonic() - (decoder.decoded_at or start_time) > KEYFRAME_TIMEOUT_S + self._timeout:
                        raise ReidkitError("data arrives, but no frame can be decoded")
            finally:
                if has_keyframe:
                    self._enqueue_packet(decoder, template, None)

    def _poll_snapshots(self) -> Iterator[av.Packet]:
        """Poll a camera that sends one image for each request."""
        while not self._stop.is_set():
            start_time = time.monotonic()
            with self._open_directly() as container:
                yield from [copy_packet(packet) for packet in islice(container.demux(video=0), 1) if packet.size]
            self._stop.wait(start_time + SNAPSHOT_INTERVAL_S - time.monotonic())

    def _read_packets(self, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        """The video's packets. Those of HLS and of recordings come in bursts, and are paced by their timestamps."""
        is_playlist = container.format.name == "hls"
        if self.address.scheme.startswith("http") and _is_finite(container):
            self._is_recording = True
            log.info("%s is a recording, and is played once at its own pace; a downloaded file is faster", self.name)
        last_packet_time, offset = time.monotonic(), math.inf
        for packet in container.demux():
            # Audio may continue after the video stalls, and FFmpeg answers a timeout with the packet that it holds.
            if time.monotonic() - last_packet_time > self._timeout:
                raise TimeoutError
            if packet.size and packet.stream_index == stream.index:
                if (is_playlist or self._is_recording) and packet.dts is not None:
                    timestamp = float(packet.dts * packet.time_base)
                    if not -MAX_JITTER_S < timestamp + offset - time.monotonic() < KEYFRAME_TIMEOUT_S:
                        offset = time.monotonic() - timestamp
                    self._stop.wait(timestamp + offset - time.monotonic())
                last_packet_time = time.monotonic()
                yield packet
            if self._stop.is_set():
                return

    def _enqueue_packet(self, decoder: Decoder, template: StreamTemplate | None, packet: av.Packet | None) -> None:
        now = time.monotonic()
        with self._queue_changed:
            # Where even decoding cannot keep up, restart at a keyframe.
            is_overloaded = bool(self._queue) and now - self._queue[0].arrival_time > 2 * MAX_AGE_S
            if (is_overloaded and packet is not None and packet.is_keyframe) or len(self._queue) >= MAX_QUEUED_PACKETS:
                self._count_dropped(sum(entry.packet is not None for entry in self._queue))
                self._queue.clear()
            self.received_count += packet is not None
            self._queue.append(_QueuedPacket(decoder, template, packet, now))
            self._queue_changed.notify()

    def _count_dropped(self, frame_count: int) -> None:
        with self._queue_changed:
            self.dropped_count += frame_count
            if time.monotonic() - self._last_warning_time > WARNING_INTERVAL_S:
                self._last_warning_time = time.monotonic()
                log.warning("%s: this machine is behind, and drops frames (%d so far)", self.name, self.dropped_count)


def _is_finite(container: av.container.InputContainer) -> bool:
    """Some live streams state the duration of their first fragment, and others a huge placeholder size."""
    if container.format.name in ("hls", "mpjpeg"):
        return bool(container.duration)
    return 0 < (container.size or 0) < (math.inf if container.duration else 1e9)
