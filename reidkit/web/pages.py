"""The pages. A page's state is in its URL, so every page can be bookmarked."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from reidkit.errors import ReidkitError
from reidkit.reports.footage import NoFootageError
from reidkit.reports.run import group_quality_warnings
from reidkit.store.rows import TrackFilter
from reidkit.web.dependencies import PageNumber, SearchExampleDep, TrackIds, UploadsDep, WorkspaceDep
from reidkit.web.rendering import PageFilterDep, render_page
from reidkit.web.services import browsing, camera_view, cameras, enrolment, footage, photos, reviewing, searching
from reidkit.web.services.workspace import NotFoundError, Workspace, get_sighting

router = APIRouter()
DEFAULT_RESULT_COUNT = 36


@router.get("/")
def redirect_to_start_page(request: Request, workspace: WorkspaceDep) -> Response:
    with workspace.open_reader() as store:
        path = "/live" if workspace.live else "/identities" if browsing.is_anonymous(store) else "/people"
    return RedirectResponse(f"{path}?{request.url.query}".removesuffix("?"), 303)


@router.get("/people")
def show_people(
    request: Request, workspace: WorkspaceDep, track_filter: PageFilterDep, page_number: PageNumber = 1, name: str = ""
) -> Response:
    with workspace.open_reader() as store:
        page = browsing.list_people(workspace, store, track_filter, name, page_number, browsing.MAX_CARD_SIGHTINGS)
        warnings = group_quality_warnings(workspace.get_sources(store)[0])
        return render_page(request, store, "people.html", page=page, warnings=warnings, track_filter=track_filter)


@router.get("/identities")
def show_identities(
    request: Request, workspace: WorkspaceDep, track_filter: PageFilterDep, page_number: PageNumber = 1
) -> Response:
    with workspace.open_reader() as store:
        page = browsing.list_identities(workspace, store, track_filter, page_number)
        return render_page(request, store, "identities.html", page=page, track_filter=track_filter)


@router.get("/person")
def show_person(
    request: Request, workspace: WorkspaceDep, track_filter: PageFilterDep, name: str, page_number: PageNumber = 1
) -> Response:
    return _render_journey(request, workspace, name, track_filter, page_number)


@router.get("/identities/{identity}")
def show_identity(
    request: Request, workspace: WorkspaceDep, track_filter: PageFilterDep, identity: int, page_number: PageNumber = 1
) -> Response:
    return _render_journey(request, workspace, identity, track_filter, page_number)


def _render_journey(
    request: Request, workspace: Workspace, subject: str | int, track_filter: TrackFilter, page_number: int
) -> Response:
    with workspace.open_reader() as store:
        journey = browsing.get_journey(workspace, store, subject, track_filter)
        page = browsing.Page.from_items(journey.sightings if journey else [], page_number)
        return render_page(
            request,
            store,
            "journey.html",
            subject=subject,
            journey=journey,
            page=page,
            is_truncated=page.total >= browsing.MAX_JOURNEY_SIGHTINGS,
            track_filter=track_filter,
        )


@router.get("/identities/{identity}/erase")
def show_identity_erasure(request: Request, workspace: WorkspaceDep, identity: int) -> Response:
    with workspace.open_reader() as store:
        plan = reviewing.plan_identity_erasure(workspace, store, identity)
        return render_page(request, store, "erase.html", subject=identity, plan=plan)


@router.get("/identities/{identity}/merge")
def show_merge_candidates(
    request: Request,
    workspace: WorkspaceDep,
    uploads: UploadsDep,
    identity: int,
    other: Annotated[list[int], Query(max_length=browsing.PAGE_SIZE)] = [],  # noqa: B006  (FastAPI copies it)
) -> Response:
    with workspace.open_reader() as store:
        revision, journey = (
            store.decisions.get_revision(),
            browsing.get_journey(workspace, store, identity, TrackFilter()),
        )
    assert journey
    other_identities = other or searching.find_similar_identities(workspace, uploads, journey)
    with workspace.open_reader() as store:
        candidates = [browsing.get_journey(workspace, store, key, TrackFilter()) for key in other_identities]
        return render_page(request, store, "merge.html", journey=journey, candidates=candidates, revision=revision)


@router.get("/footage")
def show_footage(
    request: Request,
    workspace: WorkspaceDep,
    camera: str = "",
    video: str = "",
    seconds: Annotated[float | None, Query(ge=0, lt=1e10)] = None,
    time: str = "",
    page_number: PageNumber = 1,
) -> Response:
    with workspace.open_reader() as store:
        view = camera_view.get_camera_view(workspace, store, camera, video, seconds, time)
        page = browsing.Page.from_items(view.sightings if view else [], page_number)
        return render_page(request, store, "footage.html", view=view, page=page)


@router.get("/history")
def show_history(
    request: Request, workspace: WorkspaceDep, limit: Annotated[int, Query(ge=1, le=100_000)] = 50
) -> Response:
    with workspace.open_reader() as store:
        return render_page(request, store, "history.html", decisions=store.decisions.list_recent(limit), limit=limit)


@router.get("/review")
def show_review_queue(
    request: Request,
    workspace: WorkspaceDep,
    track_filter: PageFilterDep,
    person: str = "",
    status: Literal["", "named", "unsure"] = "",
    cursor: Annotated[str, Query(pattern=r"^(\d[\d.e+-]{0,30}_\d{1,18})?$")] = "",
) -> Response:
    with workspace.open_reader() as store:
        queue = reviewing.get_review_queue(store, track_filter, person or None, status or None, cursor)
        return render_page(request, store, "review.html", queue=queue)


@router.get("/tracks/{track}")
def show_track(request: Request, workspace: WorkspaceDep, track: int) -> Response:
    with workspace.open_reader() as store:
        sighting, segments, error_message = get_sighting(store, track), [], ""
        try:
            segments = footage.list_track_segments(store, sighting)
        except NoFootageError as error:
            error_message = str(error)
        return render_page(
            request,
            store,
            "track.html",
            sighting=sighting,
            segments=segments,
            error_message=error_message,
            has_still=footage.find_still_file(store, sighting) is not None,
        )


@router.get("/search")
def show_search(
    request: Request,
    workspace: WorkspaceDep,
    uploads: UploadsDep,
    example: SearchExampleDep,
    track_filter: PageFilterDep,
    yes: TrackIds = [],  # noqa: B006  (FastAPI copies it)
    no: TrackIds = [],  # noqa: B006
    top: Annotated[int, Query(ge=1, le=1000)] = DEFAULT_RESULT_COUNT,
) -> Response:
    context: dict[str, Any] = {"yes": yes, "no": no, "top": top}
    # The search runs outside the page's snapshot, so its answers are saved against the earlier revision.
    with workspace.open_reader() as store:
        context["revision"] = store.decisions.get_revision()
    try:
        upload = context["upload"] = uploads.get(example.upload) if example.upload else None
        needs_selection = upload and not upload.is_crop and "person" not in request.query_params
        if (example.track or upload or example.video) and not needs_selection:
            context["query"], context["ranking"] = searching.search_by_example(
                workspace, uploads, example, track_filter, yes, no, top
            )
    except ReidkitError as error:
        context["error_message"] = workspace.redact_paths(str(error))
    with workspace.open_reader() as store:
        return render_page(request, store, "search.html", **context)


@router.get("/describe")
def show_description_search(
    request: Request,
    workspace: WorkspaceDep,
    track_filter: PageFilterDep,
    text: str = "",
    top: Annotated[int, Query(ge=1, le=1000)] = DEFAULT_RESULT_COUNT,
) -> Response:
    context: dict[str, Any] = {"text": text, "top": top}
    try:
        context["ranking"] = searching.search_by_description(workspace, text, track_filter, top) if text else None
    except ReidkitError as error:
        context["error_message"] = workspace.redact_paths(str(error))
    with workspace.open_reader() as store:
        return render_page(request, store, "describe.html", **context)


@router.get("/gallery")
def show_gallery(
    request: Request,
    workspace: WorkspaceDep,
    uploads: UploadsDep,
    page_number: PageNumber = 1,
    upload: str = "",
    name: str = "",
) -> Response:
    # The directory is listed outside the page's snapshot, so edits are checked against the earlier revision.
    with workspace.open_reader() as store:
        revision = store.decisions.get_revision()
    people, warnings = enrolment.list_enrolled(workspace) if workspace.find_gallery() else ([], [])
    matches = [person for person in people if name.casefold() in person.name.casefold()]
    selected_upload = uploads.get(upload) if upload else None
    with workspace.open_reader() as store:
        return render_page(
            request,
            store,
            "gallery.html",
            page=browsing.Page.from_items(matches, page_number),
            warnings=warnings,
            upload=selected_upload,
            names=[person.name for person in people],
            revision=revision,
        )


@router.get("/gallery/photos")
def show_photos(request: Request, workspace: WorkspaceDep, name: str, page_number: PageNumber = 1) -> Response:
    if not (person_photos := list(enumerate(photos.list_photos(workspace, name).items()))):
        raise NotFoundError("nobody of that name is in the gallery")
    with workspace.open_reader() as store:
        page = browsing.Page.from_items(person_photos, page_number)
        return render_page(request, store, "photos.html", name=name, page=page)


@router.get("/gallery/erase")
def show_person_erasure(request: Request, workspace: WorkspaceDep, name: str) -> Response:
    with workspace.open_reader() as store:
        plan, full_plan = (enrolment.plan_erasure(workspace, store, name, unsure) for unsure in (False, True))
        if not (plan.photo_count or store.names.find_id(name) or any(item["files"] for item in plan.galleries)):
            raise NotFoundError("nobody of that name is in the gallery or in this run")
        return render_page(request, store, "erase.html", subject=name, plan=plan, full_plan=full_plan)


@router.get("/live")
def show_live_cameras(request: Request, workspace: WorkspaceDep) -> Response:
    names = list(cameras.get_live_run(workspace).cameras)
    with workspace.open_reader() as store:
        return render_page(request, store, "live.html", names=names)
