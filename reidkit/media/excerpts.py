"""Reading a short interval of a long recording, without decoding what comes before it."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from reidkit.cpu import get_cpu_count
from reidkit.errors import ReidkitError
from reidkit.media.frame import Frame
from reidkit.media.frame_directory import FrameDirectory
from reidkit.media.overrides import VideoOverrides
from reidkit.media.video import Video, VideoSegment


def read_frames_between(path: Path, overrides: VideoOverrides, start: float, end: float) -> Iterator[Frame]:
    """From the frame that is shown at second `start`. The times equal those of a full read."""
    if path.is_dir():
        yield from FrameDirectory(path, overrides).read_frames_between(start, end)
        return
    with Video(path, overrides) as video:
        cut, offset = video.find_cut_before(start)
    with Video(path, overrides, min(get_cpu_count(), 4), segment=VideoSegment(cut)) as video:
        previous_frame = None
        for frame in video:
            frame.time += offset
            if frame.time > start + 1e-3:
                yield from [previous_frame] if previous_frame else []
                if frame.time > end + 1e-3:
                    return
                previous_frame = None
                yield frame
            else:
                previous_frame = frame
        yield from [previous_frame] if previous_frame and start <= offset + video.duration + 0.5 else []


def read_frame_at(path: Path, overrides: VideoOverrides, seconds: float) -> Frame:
    for frame in read_frames_between(path, overrides, seconds, seconds):
        return frame
    raise ReidkitError(f"the video ends before {seconds:g} s")


def sample_frames(path: Path, overrides: VideoOverrides, times: Iterable[float]) -> Iterator[Frame]:
    """A frame for each of the ascending `times`, decoding no frame twice.

    That is the keyframe before the time, unless an earlier time has taken it. Times after the end get no frame.
    """

    def find_keyframe_time(seconds: float) -> float:
        if path.is_dir():
            return seconds
        with Video(path, overrides) as video:
            return video.find_cut_before(seconds)[1]

    for keyframe_time, group in groupby(times, find_keyframe_time):
        later_times = list(group)[1:]
        next_time = -math.inf
        # The offset keeps rounding from selecting the previous keyframe.
        for frame in read_frames_between(path, overrides, keyframe_time + 1e-3, math.inf):
            if frame.time >= next_time:
                yield frame
                if not later_times:
                    break
                next_time = later_times.pop(0)
