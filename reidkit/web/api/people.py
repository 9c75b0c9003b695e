"""Routes that read the run: its status, people, identities and review queue."""

from typing import Literal

from fastapi import APIRouter

from reidkit.web.api.schemas import (
    JourneyResponse,
    PageResponse,
    ResponseModel,
    TrackResponse,
    serialize_journey,
    serialize_track,
)
from reidkit.web.dependencies import PageNumber, TrackFilterDep, WorkspaceDep
from reidkit.web.services import browsing

router = APIRouter()


class StatusResponse(ResponseModel):
    cameras: list[str]
    unread: int
    """How many of `files` remain to be read."""
    files: int
    working: str
    """The current background activity, or an empty string."""
    revision: int


class PersonResponse(JourneyResponse):
    name: str
    sightings: int


class IdentityResponse(JourneyResponse):
    identity: int
    person: str | None


@router.get("/status", tags=["run"])
def get_status(workspace: WorkspaceDep) -> StatusResponse:
    with workspace.open_reader() as store:
        unread_count, file_count = store.get_settings().unread
        return StatusResponse(
            cameras=store.sources.list_cameras(),
            unread=unread_count,
            files=file_count,
            working=workspace.refresh_loop.activity,
            revision=store.decisions.get_revision(),
        )


@router.get("/people", tags=["people"])
def list_people(
    workspace: WorkspaceDep, track_filter: TrackFilterDep, page_number: PageNumber = 1, name: str = ""
) -> PageResponse[PersonResponse]:
    """The enrolled and the confirmed people whose names contain `name`, with their sightings."""
    with workspace.open_reader() as store:
        page = browsing.list_people(workspace, store, track_filter, name, page_number)
    items = [
        PersonResponse(name=person.name, sightings=person.sighting_count, **serialize_journey(person.journey))
        for person in page.items
    ]
    return PageResponse(total=page.total, page=page.number, items=items)


@router.get("/identities", tags=["people"])
def list_identities(
    workspace: WorkspaceDep, track_filter: TrackFilterDep, page_number: PageNumber = 1
) -> PageResponse[IdentityResponse]:
    """The anonymous identities, by descending time in view."""
    with workspace.open_reader() as store:
        page = browsing.list_identities(workspace, store, track_filter, page_number)
    items = [
        IdentityResponse(identity=journey.identity or 0, person=journey.person, **serialize_journey(journey))
        for journey in page.items
    ]
    return PageResponse(total=page.total, page=page.number, items=items)


@router.get("/identities/{identity}", tags=["people"])
def get_identity(workspace: WorkspaceDep, identity: int, track_filter: TrackFilterDep) -> IdentityResponse:
    with workspace.open_reader() as store:
        journey = browsing.get_journey(workspace, store, identity, track_filter)
    return IdentityResponse(identity=identity, person=journey.person if journey else None, **serialize_journey(journey))


@router.get("/review", tags=["review"])
def list_review_queue(
    workspace: WorkspaceDep,
    track_filter: TrackFilterDep,
    page_number: PageNumber = 1,
    person: str = "",
    status: Literal["", "named", "unsure"] = "",
) -> PageResponse[TrackResponse]:
    """The tracks whose names are neither confirmed nor rejected, best match first."""
    with workspace.open_reader() as store:
        track_ids = store.sightings.list_unreviewed(track_filter, person or None, status or None)
        page = browsing.Page.from_items(track_ids, page_number)
        items = list(map(serialize_track, browsing.load_sightings(store, page.items)))
    return PageResponse(total=page.total, page=page.number, items=items)
