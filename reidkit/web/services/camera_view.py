"""One time window of a recording or a live camera, with the tracks in it."""

import math
from dataclasses import dataclass
from datetime import datetime

from reidkit.errors import UsageError
from reidkit.reports.footage import NoFootageError, find_footage
from reidkit.reports.timeline import Axis, Timeline, format_duration
from reidkit.runs.arguments import parse_seconds
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store
from reidkit.web.services.footage import WINDOW_S, list_window_segments
from reidkit.web.services.workspace import NotFoundError, Workspace

Position = tuple[str, float]
"""A source's name, and seconds into it."""


@dataclass(frozen=True)
class CameraView:
    source: Source
    camera_sources: list[Source]
    start_s: float
    end_s: float
    initial_s: float
    sightings: list[Sighting]
    lanes: list[list[Sighting]]
    """`sightings`, distributed so that no two in a lane overlap in time."""
    axis: Axis
    segments: list[tuple[float, float]]
    """Empty if there is no footage to play, for the reason in `error_message`."""
    error_message: str
    previous: Position | None
    next: Position | None

    def format_time(self, seconds: float) -> str:
        clock_time = self.source.to_clock_time(seconds)
        return f"{clock_time:%Y-%m-%d %H:%M:%S}" if clock_time else format_duration(seconds)


def get_camera_view(
    workspace: Workspace, store: Store, camera: str, video: str, seconds: float | None, time_text: str
) -> CameraView | None:
    """Select the source by `video`, or else by `camera`. `time_text` is a clock time, or a time into the video."""
    sources = [source for source in workspace.get_sources(store)[0].values() if source.status != "failed"]
    sources.sort(key=lambda source: (source.camera, source.start.timestamp() if source.start else 0, source.name))
    candidates = [source for source in sources if video in ("", source.name) and camera in ("", source.camera)]
    if not candidates:
        if video or camera:
            raise NotFoundError("there is no such video or camera in this run")
        return None
    source = candidates[0]
    camera_sources = [other for other in sources if other.camera == source.camera]
    if time_text:
        source, seconds = _locate_time(time_text, source, camera_sources)
    if seconds is None:
        seconds = 0 if source.path else source.duration
    seconds = min(max(seconds, 0), max(source.duration - 0.01, 0))
    start_s = seconds // WINDOW_S * WINDOW_S
    end_s = min(start_s + WINDOW_S, source.duration)
    sightings = [
        sighting
        for sighting in store.sightings.list_for_video(source.name)
        if sighting.start_s <= start_s + WINDOW_S and sighting.end_s >= start_s
    ]
    segments, error_message = [], ""
    try:
        find_footage(store.directory, source, [])
        segments = list_window_segments(source, start_s)
    except NoFootageError as error:
        error_message = str(error)
    index = camera_sources.index(source)
    earlier_sources = [(other.name, other.duration) for other in camera_sources[:index]]
    later_sources = [(other.name, 0.0) for other in camera_sources[index + 1 :]]
    return CameraView(
        source,
        camera_sources,
        start_s,
        end_s,
        seconds,
        sightings,
        _assign_lanes(sightings),
        Axis(Timeline([source]), start_s, max(end_s - start_s, 0.1)),
        segments,
        error_message,
        (source.name, start_s - WINDOW_S) if start_s else next(reversed(earlier_sources), None),
        (source.name, end_s) if end_s < source.duration - 0.01 else next(iter(later_sources), None),
    )


def _locate_time(text: str, source: Source, camera_sources: list[Source]) -> tuple[Source, float]:
    """A clock time, in the footage's time zone, may select another recording of the same camera."""
    if (seconds := parse_seconds(text)) is not None:
        return source, seconds
    try:
        clock_time = datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise UsageError(f"cannot read the time {text!r}; give one such as 0:12") from None
    for other in (source, *camera_sources):
        offset_s = (clock_time - other.start.replace(tzinfo=None)).total_seconds() if other.start else math.inf
        if -1 < offset_s <= other.duration:
            return other, offset_s
    raise NotFoundError("this camera has no footage at that time")


def _assign_lanes(sightings: list[Sighting]) -> list[list[Sighting]]:
    """`sightings` must be sorted by start."""
    lanes: list[list[Sighting]] = []
    for sighting in sightings:
        if lane := next((lane for lane in lanes if lane[-1].end_s < sighting.start_s), None):
            lane.append(sighting)
        else:
            lanes.append([sighting])
    return lanes
