"""Routes for the cameras that run in the app's process."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from reidkit.store.events import Kind
from reidkit.tracking.track import Box
from reidkit.tracking.zones import Zone
from reidkit.web.api.schemas import ResponseModel, TrackResponse, serialize_track
from reidkit.web.dependencies import WorkspaceDep
from reidkit.web.services import cameras

router = APIRouter(tags=["cameras"])
_PICTURE_DESCRIPTION = "CAMERA/NUMBER[/SIDE]: a preview to get, the last one received, and its longer side in pixels."


class LivePersonResponse(ResponseModel):
    track: int
    box: Box
    """Left, top, right and bottom, in pixels of `size`."""
    person: str | None
    score: float | None


class CameraResponse(ResponseModel):
    name: str
    problem: str
    dropped: float
    """The fraction of its frames that were dropped."""
    zones: list[Zone]
    number: int
    """The frame number of its latest preview."""
    picture: str | None
    """That preview as a JPEG in base64, if it was requested and the caller does not have it."""
    size: tuple[int, int]
    people: list[LivePersonResponse]


class EventResponse(ResponseModel):
    """As specified in docs/events.md."""

    event: Kind
    id: str
    event_id: str
    person: str
    camera: str
    track: int
    time: str | None
    start_time: str | None
    end_time: str | None
    start_s: float
    end_s: float
    score: float
    chance: float
    box: list[int] | None
    format: int


class LiveResponse(ResponseModel):
    status: Literal["ok", "degraded", "failing"]
    problems: dict[str, str]
    cameras: list[CameraResponse]
    interval_s: float
    """The time between two previews. It is longer while any camera lags."""
    events: list[EventResponse]
    """The latest events of this process, newest first."""
    sightings: list[TrackResponse]
    """The latest named sightings in the store, newest first."""


@router.get("/live")
def get_live_state(
    workspace: WorkspaceDep,
    picture: Annotated[list[str], Query(description=_PICTURE_DESCRIPTION)] = [],  # noqa: B006
) -> LiveResponse:
    """The cameras' health and previews, and the latest events and sightings."""
    states = cameras.list_camera_states(workspace, cameras.parse_preview_queries(picture))
    health = cameras.get_live_run(workspace).metrics.get_health()
    with workspace.open_reader() as store:
        sightings = store.sightings.list_latest_named(cameras.MAX_LATEST_SIGHTINGS)
        events = cameras.list_recent_events(workspace)
    return LiveResponse(
        **health,
        cameras=list(map(CameraResponse.model_validate, states)),
        interval_s=cameras.get_preview_interval(workspace),
        events=list(map(EventResponse.model_validate, events)),
        sightings=list(map(serialize_track, sightings)),
    )
