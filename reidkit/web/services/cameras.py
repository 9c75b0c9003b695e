"""The state of the cameras that run in the app's process."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from reidkit.live.camera import Camera, CameraPreview, PreviewRequest
from reidkit.live.run import LiveRun
from reidkit.matching.sightings import Seen
from reidkit.media.photo import to_jpeg
from reidkit.store.events import SightingEvent
from reidkit.tracking.zones import Zone
from reidkit.web.services.workspace import NotFoundError, Workspace

MAX_LATEST_SIGHTINGS = 20
PREVIEW_JPEG_QUALITY = 70
PREVIEW_SIDES, DEFAULT_PREVIEW_SIDE = (384, 640, 960, 1280), 640
PREVIEW_INTERVAL_S, LAGGING_PREVIEW_INTERVAL_S = 0.2, 1.0


class PreviewQuery(NamedTuple):
    last_number: int
    """That of the last preview that the caller has."""
    max_side: int


@dataclass(frozen=True)
class CameraState:
    """The fields of the API's `CameraResponse`."""

    name: str
    problem: str
    dropped: float
    zones: list[Zone]
    number: int = 0
    picture: str | None = None
    size: tuple[int, int] = (0, 0)
    people: Sequence[Seen] = ()


def get_live_run(workspace: Workspace) -> LiveRun:
    if not workspace.live:
        raise NotFoundError("no cameras run in this process; start the app with --config site.yaml")
    return workspace.live


def get_preview_interval(workspace: Workspace) -> float:
    """Previews slow down while any camera lags, since the cameras share their cores with the app."""
    is_lagging = any(camera.is_lagging for camera in get_live_run(workspace).cameras.values())
    return LAGGING_PREVIEW_INTERVAL_S if is_lagging else PREVIEW_INTERVAL_S


def parse_preview_queries(texts: Iterable[str]) -> dict[str, PreviewQuery]:
    """Parse each `CAMERA/NUMBER[/SIDE]`, by camera. A number that is missing or invalid has its default."""
    queries = {}
    for name, *parts in (text.split("/") for text in texts):
        last_number, side, *_ = (int(part) if part.isdecimal() and len(part) < 19 else 0 for part in (*parts, "", ""))
        sides = (max_side for max_side in PREVIEW_SIDES if max_side >= (side or DEFAULT_PREVIEW_SIDE))
        queries[name] = PreviewQuery(last_number, next(sides, PREVIEW_SIDES[-1]))
    return queries


def list_camera_states(workspace: Workspace, queries: Mapping[str, PreviewQuery]) -> list[CameraState]:
    """`queries` selects the cameras to preview."""
    live, interval_s = get_live_run(workspace), get_preview_interval(workspace)
    return [_get_camera_state(live, camera, queries.get(name), interval_s) for name, camera in live.cameras.items()]


def list_recent_events(workspace: Workspace) -> list[SightingEvent]:
    """Return them newest first, under current names, and without those of erased people."""
    live = get_live_run(workspace)
    events = reversed(list(live.recent_events))
    return [
        replace(event, person=name) for event in events if (name := live.gallery.get_current_name(event.person or ""))
    ]


def _get_camera_state(live: LiveRun, camera: Camera, query: PreviewQuery | None, interval_s: float) -> CameraState:
    dropped_fraction = camera.status.dropped_count / max(camera.status.received_count, 1)
    state = CameraState(camera.name, camera.problem, dropped_fraction, list(camera.options.ignore))
    if not (query and (preview := camera.get_preview(PreviewRequest(query.max_side, interval_s)))):
        return state
    people = [replace(person, person=live.gallery.get_current_name(person.person or "")) for person in preview.people]
    picture = None if preview.number == query.last_number else _encode_preview(preview)
    return replace(state, number=preview.number, picture=picture, size=preview.size, people=people)


@lru_cache(32)
def _encode_preview(preview: CameraPreview) -> str:
    """Each preview is encoded once for all clients, on a request's thread."""
    return base64.b64encode(to_jpeg(preview.image, PREVIEW_JPEG_QUALITY)).decode()
