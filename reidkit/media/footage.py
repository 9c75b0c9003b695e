"""The base class of video files and frame directories."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, TypeVar

from reidkit.media.content import PacketHash
from reidkit.media.frame import Frame
from reidkit.media.overrides import VideoOverrides

ASSUMED_FPS = 25.0
FootageType = TypeVar("FootageType", bound="Footage")


def describe_damaged_frames(frame_count: int) -> str:
    return f"{frame_count} frame(s) are damaged"


class Footage(ABC):
    """Iterate once for the frames. Unusable footage raises `ReidkitError` with the cause, which omits the path.

    Afterwards, `warnings` holds what the user should know, and `damaged` tells whether any frames were lost.
    """

    fps: float

    def __init__(self, overrides: VideoOverrides | None) -> None:
        self.stream_warnings: list[str] = []
        """The warnings that do not count frames, and so hold for a whole file if they hold for one segment."""
        self.damaged_frame_count = 0
        self.is_damaged = False
        self.frame_count, self.duration, self.width, self.height = 0, 0.0, 0, 0
        self.bytes_read = 0
        self.start: datetime | None = None
        """The clock time of the first frame, if the footage states it."""
        self.skim_filter: Callable[[Frame | None], bool] | None = None
        """If set, it is called with each keyframe, and returns whether to decode the frames before it."""
        self.keyframe_s = 0.0
        """The longest interval between two of those keyframes."""
        self.packet_hash = PacketHash()
        self._overrides = overrides or VideoOverrides()

    @property
    def warnings(self) -> list[str]:
        frame_warnings = [describe_damaged_frames(self.damaged_frame_count)] if self.damaged_frame_count else []
        return self.stream_warnings + frame_warnings

    def __enter__(self: FootageType) -> FootageType:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027  (a directory has no open handle)
        pass

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    @abstractmethod
    def read_packets(self) -> Iterator[Any]:
        """The bytes of each frame, undecoded."""

    def _select_frame_rate(self, declared_fps: float) -> float:
        override_fps = self._overrides.time_lapse or self._overrides.fps
        if not override_fps and not declared_fps:
            self._add_warning(f"states no frame rate, so {ASSUMED_FPS:g} is assumed; give the true one with --fps")
        return override_fps or declared_fps or ASSUMED_FPS

    def _add_warning(self, warning: str) -> None:
        if warning not in self.stream_warnings:
            self.stream_warnings.append(warning)

    def _report_damage(self, warning: str) -> None:
        self.is_damaged = True
        self._add_warning(warning)
