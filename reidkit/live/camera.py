"""One camera as the main process sees it, from the reports of the worker that runs it."""

import time
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from reidkit.live.site import CameraSettings, SiteSettings
from reidkit.matching.quality_warnings import count_quality_warnings
from reidkit.matching.sightings import Seen, TrackEvent
from reidkit.media.recorder import Clip
from reidkit.store.rows import Source
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.zones import Zone

PREVIEW_TIMEOUT_S = 3.0
"""Previews are made for this long after each request."""
LAG_DELAY_S, LAG_TIMEOUT_S = 0.25, 10.0
"""A camera counts as lagging for LAG_TIMEOUT_S after a frame has waited longer than LAG_DELAY_S."""


@dataclass(frozen=True)
class CameraEvent:
    """An event, with the still and the clip of a named sighting."""

    camera: str
    event: TrackEvent
    still: bytes | None = None
    clip: Clip | None = None


@dataclass(frozen=True)
class PreviewRequest:
    max_side: int
    interval_s: float


@dataclass(frozen=True, eq=False)
class CameraPreview:
    number: int
    image: np.ndarray
    size: tuple[int, int]
    """Of the whole frame, in whose pixels the boxes are."""
    people: list[Seen]


@dataclass
class CameraStatus:
    start_epoch: float | None
    """The clock time from which the camera's seconds count, or None before its first frame."""
    duration: float
    frame_count: int
    width: int
    height: int
    problem: str = "not connected yet"
    received_count: int = 0
    dropped_count: int = 0
    connection_count: int = 0
    delays: tuple[float, ...] = ()
    """For each frame since the previous status, the seconds from its arrival until it was processed."""
    preview: CameraPreview | None = None


@dataclass(frozen=True)
class CameraConfig:
    """What a worker needs to start a camera, or to continue it after another worker."""

    name: str
    settings: CameraSettings
    options: TrackingOptions
    false_match_rate: float
    records_clips: bool
    status: CameraStatus
    last_track_number: int


class Camera:
    """Continues the times and track numbers of `stored`, which is this camera's row in the store."""

    def __init__(self, name: str, site: SiteSettings, stored: Source) -> None:
        settings = site.cameras[name]
        self.name, self._site = name, site
        self.options = TrackingOptions(
            settings.min_height or site.min_height,
            tuple(settings.ignore),
            live=True,
            split=settings.split,
            fisheye=settings.fisheye,
        )
        start_epoch = stored.start.timestamp() if stored.start else None
        self.status = CameraStatus(start_epoch, stored.duration, stored.frame_count, stored.width, stored.height)
        """The latest status."""
        self._source = replace(
            stored, keep_unknown=stored.keep_unknown or site.keep_unknown, quality_counts=dict(stored.quality_counts)
        )
        self._open_events: dict[int, TrackEvent] = {}
        self._preview: CameraPreview | None = None
        self._preview_deadlines: dict[PreviewRequest, float] = {}
        self._lag_deadline = 0.0

    @property
    def problem(self) -> str:
        return self.status.problem

    @property
    def is_lagging(self) -> bool:
        return time.monotonic() < self._lag_deadline

    @property
    def preview_request(self) -> PreviewRequest | None:
        """The request that satisfies all recent ones."""
        now = time.monotonic()
        if not (
            requests := [request for request, deadline in self._preview_deadlines.copy().items() if now < deadline]
        ):
            return None
        return PreviewRequest(max(item.max_side for item in requests), min(item.interval_s for item in requests))

    def get_config(self) -> CameraConfig:
        site = self._site
        return CameraConfig(
            self.name,
            site.cameras[self.name],
            self.options,
            site.false_match_rate,
            site.clips,
            self.status,
            self._source.track_count,
        )

    def get_source(self) -> Source:
        """The camera's row in the store, in the time zone's current offset."""
        status = self.status
        source = replace(
            self._source,
            notes=[status.problem] if status.problem else [],
            quality_counts=dict(self._source.quality_counts),
            duration=status.duration,
            frame_count=status.frame_count,
            width=status.width,
            height=status.height,
        )
        if status.start_epoch is None:
            return replace(source, status="failed", notes=source.notes or ["no frame yet"])
        if status.dropped_count:
            source.notes.append(f"{status.dropped_count / status.received_count:.1%} of frames dropped")
        zone = datetime.now().astimezone().tzinfo
        return replace(source, status="live", start=datetime.fromtimestamp(status.start_epoch, zone))

    def set_zones(self, zones: list[Zone]) -> None:
        self.options = replace(self.options, ignore=tuple(zones))

    def get_preview(self, request: PreviewRequest) -> CameraPreview | None:
        """The latest small image, without waiting. Previews are made only while this is being called."""
        self._preview_deadlines[request] = time.monotonic() + PREVIEW_TIMEOUT_S
        return None if self.problem else self._preview

    def apply_status(self, status: CameraStatus) -> None:
        self._preview = (status.preview or self._preview) if self.preview_request else None
        if max(status.delays, default=0) > LAG_DELAY_S:
            self._lag_deadline = time.monotonic() + LAG_TIMEOUT_S
        self.status = replace(status, delays=(), preview=None)

    def apply_event(self, event: TrackEvent) -> None:
        number = event.track.number
        self._source.track_count = max(self._source.track_count, number)
        self._open_events.pop(number, None)
        if event.kind in ("opened", "renewed"):
            self._open_events[number] = event
        elif event.kind in ("closed", "ended"):
            count_quality_warnings(self._source.quality_counts, event.track)

    def create_closing_events(self) -> list[CameraEvent]:
        """Events that close the open sightings as they were last reported, for when the worker has died."""
        return [
            CameraEvent(self.name, TrackEvent("closed", replace(event.track, closed=True), event.match))
            for event in self._open_events.values()
        ]
