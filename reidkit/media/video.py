"""Video files, read as upright frames with presentation times. Damage is always reported."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, dropwhile, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import av

from reidkit.errors import ReidkitError
from reidkit.media import MAX_VIDEO_PIXELS, check_size
from reidkit.media.clock import LEAP_S, Clock, parse_tagged_start
from reidkit.media.container import get_declared_duration, has_trailing_hxvs_index, list_video_streams, open_file
from reidkit.media.footage import ASSUMED_FPS, Footage
from reidkit.media.frame import Frame, VideoConverter
from reidkit.media.nvdec import MIN_DURATION_S, is_supported, open_with_hwaccel
from reidkit.media.overrides import VideoOverrides
from reidkit.media.skimming import SkimmedFrame, SkippedFrame, skim_packets

_NO_TIMESTAMPS, _DISCONTINUOUS_TIMESTAMPS = 0x80, 0x200  # FFmpeg's AVFMT_NOTIMESTAMPS and AVFMT_TS_DISCONT
PIXELS_PER_THREAD = 500_000
"""On smaller frames, an additional decoding thread costs more than it gains."""
MIN_SKIM_INTERVAL_S = 0.9
"""The shortest interval between two keyframes that skimming examines."""


class Cut(NamedTuple):
    """A keyframe at which a file can be divided."""

    position: int
    """In bytes."""
    ticks: int | None
    """Its timestamp, for seeking."""


class VideoSegment(NamedTuple):
    """The frames from one cut up to another. None stands for the file's start or end."""

    first: Cut | None = None
    last: Cut | None = None


WHOLE_FILE = VideoSegment()


class Video(Footage):
    """A segment's frame indices and times count from its own first frame."""

    def __init__(
        self,
        path: Path,
        overrides: VideoOverrides | None = None,
        threads: int = 1,
        nvdec: bool = False,
        segment: VideoSegment = WHOLE_FILE,
    ) -> None:
        super().__init__(overrides)
        self._path, self._threads, self._nvdec, self._segment = path, threads, nvdec, segment
        self._open_container()
        input_format = self._container.format
        self._is_elementary_stream = bool(input_format.flags & _NO_TIMESTAMPS)
        self.fps = self._read_frame_rate()
        self.declared_duration = self._read_declared_duration()
        self.start = parse_tagged_start(self._container.metadata)
        if input_format.name == "dhav" and (timestamp := self._container.start_time):
            # The recorder's local time, with no zone.
            self.start = datetime(1970, 1, 1) + timedelta(microseconds=timestamp)

    @property
    def playback_duration_s(self) -> float:
        """The approximate playback duration, or 0 if it is unknown."""
        return max(self._container.duration or 0, 0) / av.time_base

    def close(self) -> None:
        self._container.close()

    def read_packets(self) -> Iterator[av.Packet]:
        """The video stream's packets, as far as they can be read."""
        try:
            yield from (packet for packet in self._container.demux(self._stream) if packet.size)
        except (av.FFmpegError, IndexError) as error:  # IndexError: damage that looks like a new stream
            if self._container.format.name != "hxvs" or not has_trailing_hxvs_index(self._path):
                self._report_damage(f"is unreadable from some point on ({getattr(error, 'strerror', 'damaged data')})")

    def find_cuts(self, interval_s: float) -> list[Cut]:
        """Keyframes about `interval_s` apart. This reads the whole file without decoding, and fills in `hash`."""
        cuts, packets_since_cut, spacing = [], 0, interval_s * self._playing_fps
        for packet in self.read_packets():
            self.packet_hash.add(packet)
            is_usable = (
                packet.is_keyframe and (packet.pos or 0) > 0 and (self._is_elementary_stream or packet.pts is not None)
            )
            if is_usable and packets_since_cut >= spacing:
                cuts.append(Cut(packet.pos or 0, None if self._is_elementary_stream else packet.pts))
                packets_since_cut = 0
            packets_since_cut += 1
        return cuts if packets_since_cut >= spacing / 2 else cuts[:-1]

    def find_cut_before(self, seconds: float) -> tuple[Cut | None, float]:
        """The last keyframe at or before `seconds`, and its time. None stands for the file's start."""
        input_format = self._container.format
        time_base = 0 if input_format.name == "avi" else self._get_time_base()
        packets = self.read_packets()
        first_keyframe = next((packet for packet in packets if packet.is_keyframe and not packet.is_discard), None)
        if first_keyframe is None or seconds <= 0 or (time_base and first_keyframe.pts is None):
            return None, 0.0
        has_index = not input_format.flags & _DISCONTINUOUS_TIMESTAMPS and (self.declared_duration or math.inf) < LEAP_S
        if time_base and has_index:
            return self._seek_cut(seconds, first_keyframe.pts or 0)
        clock, cut, cut_time = Clock(1 / self.fps), None, 0.0
        for packet in chain([first_keyframe], packets):
            timestamp = packet.pts if packet.dts is None else packet.dts
            if (time := clock(timestamp * time_base if time_base and timestamp is not None else None)) > seconds:
                break
            if packet.is_keyframe and time > 0 and (packet.pos or 0) > 0:
                cut, cut_time = Cut(packet.pos or 0, None if self._is_elementary_stream else packet.pts), time
        return cut, cut_time

    def _seek_cut(self, seconds: float, first_pts: int) -> tuple[Cut | None, float]:
        stream, time_base = self._stream, self._get_time_base()
        start_pts = first_pts if stream.start_time is None else min(first_pts, stream.start_time)
        with suppress(av.FFmpegError):
            self._container.seek(start_pts + int(seconds / time_base), stream=stream)
            for packet in islice(self.read_packets(), 1):
                time = ((packet.pts or 0) - start_pts) * time_base
                if packet.is_keyframe and packet.pos and 0 < time <= seconds:
                    return Cut(packet.pos, packet.pts), time
        return None, 0.0

    def _get_time_base(self) -> float:
        """Seconds per timestamp unit, or 0 if times come from the frame rate instead."""
        return 0 if self._is_elementary_stream or self._overrides.time_lapse else float(self._stream.time_base or 0)

    def __iter__(self) -> Generator[Frame, None, None]:
        with self:
            decode = self._skim_packets if self.skim_filter else self._decode_packets
            yield from self._assign_times(decode(self._count_packets(self._read_segment_packets())))
        if self._segment == WHOLE_FILE:
            self.check_length(self.duration, self.frame_count)

    def check_length(self, duration: float, frame_count: int) -> None:
        """Compare the totals of all the file's segments with its declared duration."""
        if not frame_count:
            raise ReidkitError("no frame could be decoded: the file is damaged or encrypted")
        if self.declared_duration and self.declared_duration - duration > max(0.5, 3 / self.fps):
            self._report_damage(
                f"ends early, after {duration:.1f} s of the {self.declared_duration:.1f} s that it states"
            )

    def _open_container(self) -> None:
        self._container = open_file(self._path)
        try:
            self._stream, *other_streams = list_video_streams(self._container)
        except ReidkitError:
            self.close()
            raise
        threads = self._threads
        use_nvdec = self._nvdec and not 0 < self.playback_duration_s < MIN_DURATION_S and is_supported(self._stream)
        if use_nvdec and (accelerated := open_with_hwaccel(partial(open_file, self._path))):
            self.close()
            self._container, self._stream, threads = accelerated, list_video_streams(accelerated)[0], 1
        decoder = self._stream.codec_context
        decoder.thread_type = "AUTO"
        decoder.thread_count = min(threads, 1 + decoder.width * decoder.height // PIXELS_PER_THREAD)
        decoder.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
        if other_streams:
            sizes = ", ".join(
                f"{other.index} ({other.codec_context.width}x{other.codec_context.height})" for other in other_streams
            )
            self._add_warning(
                f"only its video stream {self._stream.index} is read, and not {sizes}; "
                f"copy another out with: ffmpeg -i FILE -map 0:{other_streams[0].index} -c copy OTHER.mkv"
            )

    def _read_segment_packets(self) -> Iterator[av.Packet]:
        """From the segment's first cut on."""
        if not (cut := self._segment.first):
            return self.read_packets()
        if cut.ticks is not None:  # transport streams are searched by decoding time, so seek one second earlier
            with suppress(av.FFmpegError):
                self._container.seek(cut.ticks - int(1 / self._stream.time_base), stream=self._stream)
        for _ in range(2):
            packets = self.read_packets()
            packet = next((packet for packet in packets if (packet.pos or 0) >= cut.position), None)
            if packet is not None and packet.pos == cut.position:
                return chain([packet], packets)
            self.close()  # its timestamps start again somewhere, so it is read from its start
            self._open_container()
        raise ReidkitError("the file changed while it was being read")

    def _decode_packets(self, packets: Iterable[av.Packet]) -> Iterator[tuple[av.VideoFrame, bool]]:
        """Each frame, and whether it is the first of the next segment."""
        (first_cut, last_cut), damaged_count, leading_count = self._segment, 0, 0
        has_keyframe, is_in_segment, last_ticks = False, first_cut is None, None
        for packet in chain(packets, [None]):
            if packet is not None and last_cut and packet.pos == last_cut.position:
                last_ticks = packet.pts
            has_keyframe = has_keyframe or packet is None or packet.is_keyframe
            try:
                av_frames = self._stream.decode(packet)
            except av.FFmpegError:
                av_frames, damaged_count = [], damaged_count + (has_keyframe and is_in_segment)
            if not has_keyframe and packet is not None and not packet.is_discard:
                leading_count += 1 - len(av_frames)
            for av_frame in av_frames:
                # Frames that are output before a cut's keyframe belong to the previous segment.
                if is_in_segment := is_in_segment or av_frame.key_frame:
                    damaged_count += av_frame.is_corrupt
                    self._lost_counts = leading_count, damaged_count
                    yield av_frame, last_ticks is not None and av_frame.pts == last_ticks and av_frame.key_frame
        self._lost_counts = leading_count, damaged_count

    def _skim_packets(self, packets: Iterable[av.Packet]) -> Iterator[tuple[SkimmedFrame, bool]]:
        """Like `_decode_packets`, with placeholders for the groups of pictures that `skimmer` rejects."""
        (first_cut, last_cut), converter, previous_index = self._segment, None, 0

        def should_decode(av_frame: av.VideoFrame | None, index: int) -> bool:
            nonlocal converter, previous_index
            assert self.skim_filter
            self.keyframe_s, previous_index = max(self.keyframe_s, (index - previous_index) / self.fps), index
            converter = converter or (av_frame and self._create_converter(av_frame))
            return self.skim_filter(
                Frame(index, index / self.fps, av_frame, converter) if av_frame and converter else None
            )

        av_frames = skim_packets(
            self._stream.codec_context,
            packets,
            should_decode,
            MIN_SKIM_INTERVAL_S * self.fps,
            last_cut and last_cut.position,
        )
        av_frames = (
            dropwhile(lambda av_frame: isinstance(av_frame, SkippedFrame), av_frames) if first_cut else av_frames
        )
        for av_frame, next_frame in pairwise(chain(av_frames, [None])):
            assert av_frame
            yield av_frame, next_frame is None and last_cut is not None

    def _count_packets(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        for index, packet in enumerate(packets):
            self.bytes_read += packet.size
            if self._segment == WHOLE_FILE:
                self.packet_hash.add(packet)
            if self._is_elementary_stream:  # so that a cut's frame can be recognised
                packet.pts = index
            yield packet

    def _assign_times(self, av_frames: Iterable[tuple[SkimmedFrame, bool]]) -> Iterator[Frame]:
        clock, converter, self._lost_counts = Clock(1 / self.fps), None, (0, 0)
        # AVI stores no presentation times, and the generated ones are out of order where there are B-frames.
        field = "dts" if self._container.format.name == "avi" else "pts"
        time_base = self._get_time_base()
        for av_frame, is_past_end in av_frames:
            ticks = getattr(av_frame, field) if time_base else None
            time = clock(None if ticks is None else ticks * time_base)
            if is_past_end:
                self.duration = time
                break
            self.frame_count, self.duration = (
                self.frame_count + 1,
                time + max((av_frame.duration or 0) * time_base, clock.step),
            )
            if not isinstance(av_frame, SkippedFrame):
                converter = converter or self._create_converter(av_frame)
                yield Frame(self.frame_count - 1, time, av_frame, converter)
        leading_count, damaged_count = self._lost_counts
        if leading_count > 0:
            self._report_damage(f"starts before its first keyframe, so {leading_count} frame(s) could not be decoded")
        if damaged_count:
            self.is_damaged, self.damaged_frame_count = True, damaged_count
        if clock.leaps:
            self._add_warning("its timestamps leap ahead by weeks or more, which is ignored")

    def _create_converter(self, first_frame: av.VideoFrame) -> VideoConverter:
        pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        aspect = None if pixel_aspect != 1 or first_frame.rotation else self._overrides.aspect
        converter = VideoConverter(first_frame, pixel_aspect, aspect, self._overrides.rotate)
        check_size(*converter.size, MAX_VIDEO_PIXELS)
        self.width, self.height = converter.size
        return converter

    def _read_frame_rate(self) -> float:
        override_fps, time_lapse_fps = self._overrides.fps, self._overrides.time_lapse
        if not self._is_elementary_stream:
            if override_fps and not time_lapse_fps:
                self._add_warning(
                    "has its own timestamps, which are used instead of --fps; for a time-lapse, use --time-lapse"
                )
            self._playing_fps = float(self._stream.guessed_rate or self._stream.average_rate or ASSUMED_FPS)
        else:
            # For an elementary stream the container always reports 25; only the codec's header is reliable.
            declared_fps = self._container.format.name != "mjpeg" and self._stream.codec_context.framerate
            self._playing_fps = self._select_frame_rate(float(declared_fps or 0))
        return time_lapse_fps or self._playing_fps

    def _read_declared_duration(self) -> float | None:
        """From the header. The durations of transport and program streams are estimates, and are ignored."""
        stream, input_format = self._stream, self._container.format
        if not self._get_time_base() or input_format.flags & _DISCONTINUOUS_TIMESTAMPS:
            return None
        # With several streams, the container's duration may be that of the audio.
        is_only_stream = len(self._container.streams) == 1
        if input_format.name == "asf" and not is_only_stream:
            return None
        start_s = (stream.start_time or 0) * self._get_time_base()
        container_duration = (self._container.duration or 0) / av.time_base - start_s
        duration = get_declared_duration(stream) or (container_duration if is_only_stream else 0)
        return duration if 0 < duration < math.inf else None
