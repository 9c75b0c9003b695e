"""Images, clips and downloads. Each is requested by an id or a name, and never by a path."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse

from reidkit.media.photo import limit_height, to_jpeg
from reidkit.web.dependencies import PacksDep, TrackFilterDep, UploadsDep, WorkspaceDep
from reidkit.web.services import footage, photos, tables
from reidkit.web.services.workspace import NotFoundError, get_sighting

router = APIRouter(tags=["files"], default_response_class=Response)
T = TypeVar("T")
JPEG, MP4, CSV, ZIP = "image/jpeg", "video/mp4", "text/csv", "application/zip"
MAX_UPLOAD_DISPLAY_HEIGHT = 1080


def _describe_response(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {}}}}


def _get_image(images: Sequence[T], index: int) -> T:
    if not 0 <= index < len(images):
        raise NotFoundError("there is no such image")
    return images[index]


@router.get("/tracks/{track}/crops/{rank}.jpg", responses=_describe_response(JPEG))
def get_crop(workspace: WorkspaceDep, track: int, rank: int) -> Response:
    """Rank 0 is the track's best crop."""
    with workspace.open_reader() as store:
        return Response(_get_image(store.tracks.get_crops(get_sighting(store, track).id), rank).jpeg, media_type=JPEG)


@router.get("/tracks/{track}/still.jpg", responses=_describe_response(JPEG))
def get_still(workspace: WorkspaceDep, track: int) -> Response:
    """The full frame that is stored with a live sighting."""
    with workspace.open_reader() as store:
        path = footage.find_still_file(store, get_sighting(store, track))
    return Response(_get_image([path] if path else [], 0).read_bytes(), media_type=JPEG)


@router.get("/tracks/{track}/clip.mp4", responses=_describe_response(MP4))
def get_clip(workspace: WorkspaceDep, track: int, part: int = 0) -> Response:
    """The segment of the track's footage with index `part`, as H.264 with its box drawn in."""
    return Response(footage.encode_track_segment(workspace, track, part), media_type=MP4)


@router.get("/tracks/{track}/preview.mp4", responses=_describe_response(MP4))
def get_preview(workspace: WorkspaceDep, track: int) -> Response:
    """A small closeup of up to 3 seconds."""
    return Response(footage.encode_preview(workspace, track), media_type=MP4)


@router.get("/footage.mp4", responses=_describe_response(MP4))
def get_footage(
    workspace: WorkspaceDep, video: str, start: Annotated[float, Query(ge=0, lt=1e10)] = 0, part: int = 0
) -> Response:
    """The segment with index `part` of the 10 minutes that begin at second `start` of a recording, as H.264."""
    return Response(footage.encode_window_segment(workspace, video, start, part), media_type=MP4)


@router.get("/gallery/photo.jpg", responses=_describe_response(JPEG))
def get_gallery_photo(workspace: WorkspaceDep, name: str, number: int = 0) -> Response:
    return Response(photos.read_thumbnail(workspace, name, number), media_type=JPEG)


@router.get("/uploads/{upload}.jpg", responses=_describe_response(JPEG))
def get_upload(uploads: UploadsDep, upload: str) -> Response:
    return Response(to_jpeg(limit_height(uploads.get(upload).image, MAX_UPLOAD_DISPLAY_HEIGHT)), media_type=JPEG)


@router.get("/{table}.csv", responses=_describe_response(CSV))
def download_table(
    workspace: WorkspaceDep,
    track_filter: TrackFilterDep,
    table: Literal["sightings", "tracks", "identities", "reviews", "decisions"],
) -> Response:
    """A table in its current state, for the tracks that pass the filter."""
    with workspace.open_reader() as store:
        content = tables.export_table(workspace, store, table, track_filter)
    return Response(content, media_type=CSV, headers={"Content-Disposition": f'attachment; filename="{table}.csv"'})


@router.get("/packs/{pack}.zip", responses=_describe_response(ZIP))
def download_pack(packs: PacksDep, pack: str) -> Response:
    if not (job := packs.get(pack)).is_done or job.error_message:
        raise NotFoundError(job.error_message or "that pack is not finished yet")
    return FileResponse(job.path, media_type=ZIP, filename=f"{job.title.replace('/', ' ')}.zip")
