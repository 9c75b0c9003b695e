"""What the store holds, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from reidkit.media.content import Content


@dataclass
class Source:
    """A recording or a live camera."""

    name: str
    path: Path | None = None
    """None for a camera: its address may hold a password, and is never stored."""
    status: Literal["done", "failed", "live"] = "done"
    notes: list[str] = field(default_factory=list)
    """Warnings, or the error message of a failed source."""
    start: datetime | None = None
    """The clock time at second 0, if known."""
    duration: float = 0.0
    frame_count: int = 0
    width: int = 0
    height: int = 0
    track_count: int = 0
    """The number of tracks, including those that were not stored."""
    extraction_fingerprint: str = ""
    """Identifies the models and the options that produced the tracks."""
    camera: str = ""
    has_footage: bool = True
    """Whether the file was still there, with this content, at the last rerun."""
    keep_unknown: bool = False
    """Whether strangers' crops and vectors are kept too."""
    keep_boxes: bool = False
    """Whether strangers' boxes are kept too."""
    naming_fingerprint: str = ""
    """Identifies the gallery and the settings that produced the names."""
    content: Content = field(default_factory=Content)
    scene: bytes = field(default=b"", repr=False)
    """A thumbnail of the background, by which files are grouped into cameras."""
    tagged_start: datetime | None = None
    """The start that the file itself states."""
    read_options: dict[str, Any] = field(default_factory=dict)
    """The rate, aspect and rotation with which the file was read, and must be read again to show it."""
    quality_counts: dict[str, int] = field(default_factory=dict)
    """The numbers of tracks that were too small, truncated, noisy or gray to be named reliably."""
    annotated_name: str = ""
    annotation_fingerprint: str = ""
    """The name of the annotated video, if there is one, and a fingerprint of its labels."""
    error_message: str = ""
    """Why the file could not be read again, if its earlier results are still shown."""
    id: int = 0

    def to_clock_time(self, seconds: float) -> datetime | None:
        try:
            return self.start and self.start + timedelta(seconds=seconds)
        except OverflowError:
            return None


@dataclass(frozen=True)
class Sighting:
    """A track and its name. `score` is a cosine; `chance` the false-match probability."""

    video: str
    track: int
    start_s: float
    end_s: float
    status: str
    """named, unsure or unknown, with reviews taken into account."""
    person: str | None
    score: float
    chance: float
    runner_up: str | None = None
    """Another person who fits an unsure track about as well."""
    open: bool = False
    """Still in view of a live camera."""
    id: int = 0
    """Unique in the run. It is stable across reruns, galleries and models."""
    camera: str = ""
    identity: int | None = None
    """Shared by the tracks of one person, in a run that keeps everyone."""
    confirmed: bool = False
    weight: float = 0.0
    """The evidence behind the track, where a clear crop counts 1."""
    start_epoch: float | None = None
    """The clock time at its start, in seconds since 1970."""

    @property
    def reference(self) -> str:
        """`VIDEO#TRACK`, the form that commands take."""
        return f"{self.video}#{self.track}"

    def as_dict(self) -> dict[str, Any]:
        """For JSON, with clock times in ISO 8601."""
        values = dict(vars(self))
        epoch = values.pop("start_epoch")
        for name, seconds in (("start_time", 0), ("end_time", self.end_s - self.start_s)):
            values[name] = epoch and datetime.fromtimestamp(epoch + seconds).astimezone().isoformat(
                timespec="milliseconds"
            )
        return values


@dataclass(frozen=True)
class Review:
    track_id: int
    person: str
    verdict: Literal["confirmed", "rejected"]
    time: float
    """In seconds since 1970."""


@dataclass(frozen=True)
class TrackFilter:
    """Limits a query to some cameras, and to the tracks that were in view within a span of time.

    A limit is a clock time, or else seconds into each recording.
    """

    cameras: tuple[str, ...] = ()
    after: datetime | float | None = None
    before: datetime | float | None = None

    @property
    def uses_clock(self) -> bool:
        return isinstance(self.after, datetime) or isinstance(self.before, datetime)
