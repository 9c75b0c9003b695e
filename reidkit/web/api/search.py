"""Routes that upload a photo, and search by example."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from reidkit.tracking.track import Box
from reidkit.web.api.schemas import ResponseModel, TrackResponse
from reidkit.web.auth import MAX_UPLOAD_BYTES
from reidkit.web.dependencies import SearchExampleDep, TrackFilterDep, TrackIds, UploadsDep, WorkspaceDep
from reidkit.web.services import searching

router = APIRouter(tags=["search"])
_PHOTO_BODY = {
    "content": {"image/*": {"schema": {"type": "string", "format": "binary", "maxLength": MAX_UPLOAD_BYTES}}}
}


class UploadResponse(ResponseModel):
    upload: str
    size: tuple[int, int]
    """Width and height in pixels."""
    boxes: list[Box]
    """Left, top, right and bottom of each person, in pixels. Other routes take an index into this as `person`."""


class SearchResultResponse(TrackResponse):
    likely: bool
    run: str


class VisiblePersonResponse(ResponseModel):
    box: Box
    """Left, top, right and bottom, as fractions of the frame's width and height."""
    track: int | None
    """The track's id, or null for a person whose track is not stored."""
    person: str | None


@router.post("/uploads", openapi_extra={"requestBody": _PHOTO_BODY})
async def upload_photo(uploads: UploadsDep, request: Request) -> UploadResponse:
    """Keep the photo in the request body in memory, to search by or to enrol."""
    upload = await run_in_threadpool(uploads.add, await request.body())
    height, width = upload.image.shape[:2]
    return UploadResponse(upload=upload.id, size=(width, height), boxes=upload.boxes)


@router.get("/search")
def search_tracks(
    workspace: WorkspaceDep,
    uploads: UploadsDep,
    example: SearchExampleDep,
    track_filter: TrackFilterDep,
    yes: TrackIds = [],  # noqa: B006  (FastAPI copies it)
    no: TrackIds = [],  # noqa: B006
    top: Annotated[int, Query(ge=1, le=1000)] = 20,
) -> list[SearchResultResponse]:
    """The tracks most similar to an example, best first. The tracks in `yes` are the person; those in `no` are not."""
    _, ranking = searching.search_by_example(workspace, uploads, example, track_filter, yes, no, top)
    run_name = workspace.directory.resolve().name
    return [SearchResultResponse.model_validate(result.as_dict() | {"run": run_name}) for result in ranking.results]


@router.get("/frame/people")
def list_visible_people(
    workspace: WorkspaceDep, video: str, seconds: Annotated[float, Query(ge=0, lt=1e10)]
) -> list[VisiblePersonResponse]:
    """The people who are visible in `video` at `seconds`, from left to right."""
    return list(map(VisiblePersonResponse.model_validate, searching.list_visible_people(workspace, video, seconds)))
