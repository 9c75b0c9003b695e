"""The parameters and the dependencies that routes share."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, Query, Request

from reidkit.reports.pages import create_environment
from reidkit.runs.arguments import parse_time_limit
from reidkit.store.rows import TrackFilter
from reidkit.web.services.packs import PackQueue
from reidkit.web.services.photos import PhotoRemover
from reidkit.web.services.searching import SearchExample
from reidkit.web.services.uploads import UploadCache
from reidkit.web.services.visits import VisitPageCache
from reidkit.web.services.workspace import MAX_ID, Workspace
from reidkit.web.services.zones import ZoneEditor
from reidkit.web.static_files import STATIC_URL

TEMPLATES = create_environment(Path(__file__).parent / "templates")
TEMPLATES.globals["static_url"] = STATIC_URL
MAX_TRACK_IDS = 500
_TIME_DESCRIPTION = "A clock time in ISO 8601, or seconds into each video."


def _depend_on_state(name: str) -> Any:
    async def get_state(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(get_state)


async def _parse_track_filter(
    camera: Annotated[list[str], Query(description="Only these cameras.")] = [],  # noqa: B006  (FastAPI copies it)
    after: Annotated[str, Query(description=_TIME_DESCRIPTION)] = "",
    before: Annotated[str, Query(description=_TIME_DESCRIPTION)] = "",
) -> TrackFilter:
    return TrackFilter(tuple(filter(None, camera)), parse_time_limit(after), parse_time_limit(before))


async def _parse_search_example(
    track: Annotated[int | None, Query(description="Search by the track with this id.", gt=0, lt=MAX_ID)] = None,
    upload: Annotated[str | None, Query(description="Search by this uploaded photo.")] = None,
    person: Annotated[int, Query(description="With `upload`: the index of the person's box.", ge=0)] = 0,
    video: Annotated[
        str | None, Query(description="Search by the person at `seconds`, `x`, `y` in this video.")
    ] = None,
    seconds: Annotated[float, Query(ge=0, lt=1e10)] = 0,
    x: Annotated[float, Query(description="A fraction of the frame's width.", ge=0, le=1)] = 0.5,
    y: Annotated[float, Query(description="A fraction of the frame's height.", ge=0, le=1)] = 0.5,
) -> SearchExample:
    return SearchExample(track, upload, person, video, seconds, x, y)


WorkspaceDep = Annotated[Workspace, _depend_on_state("workspace")]
UploadsDep = Annotated[UploadCache, _depend_on_state("uploads")]
PacksDep = Annotated[PackQueue, _depend_on_state("packs")]
PhotoRemoverDep = Annotated[PhotoRemover, _depend_on_state("photo_remover")]
ZoneEditorDep = Annotated[ZoneEditor, _depend_on_state("zone_editor")]
VisitPageCacheDep = Annotated[VisitPageCache, _depend_on_state("visit_page_cache")]
TrackFilterDep = Annotated[TrackFilter, Depends(_parse_track_filter)]
SearchExampleDep = Annotated[SearchExample, Depends(_parse_search_example)]

PageNumber = Annotated[int, Query(alias="page", ge=1, description="The first page is 1.")]
TrackIds = Annotated[list[int], Query(max_length=MAX_TRACK_IDS, description="Track ids.")]
Revision = Annotated[
    int | None,
    Query(ge=0, lt=MAX_ID, description="Refuse with 409 if this track, identity or name changed after that revision."),
]
Digest = Annotated[str | None, Query(description="Refuse with 409 unless the preview with this digest still holds.")]
NameField = Annotated[str, Body(embed=True, min_length=1, max_length=200)]
OptionalIdField = Annotated[int | None, Body(gt=0, lt=MAX_ID)]
