"""Routes that count visits."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from reidkit.api.visits import count_visits
from reidkit.errors import UsageError
from reidkit.store.database import is_writable
from reidkit.web.api.schemas import ResponseModel
from reidkit.web.dependencies import TrackFilterDep, WorkspaceDep
from reidkit.web.services.visits import preview_visits

router = APIRouter(prefix="/visits", tags=["visits"])
ZonesQuery = Annotated[
    list[str] | None, Query(alias="zone", description="[CAMERA:]NAME=CORNERS, in place of the stored zones.")
]
GapQuery = Annotated[float | None, Query(alias="gap", description="A longer absence, in seconds, ends a visit.")]


class VisitResponse(ResponseModel):
    identity: int
    number: int
    """1 for the identity's first visit."""
    person: str | None
    start_s: float
    end_s: float
    duration_s: float
    start_time: str | None
    end_time: str | None
    seconds_in_view: float
    cameras: list[str]
    zones: dict[str, float]
    """The seconds spent in each zone."""
    route: list[str]
    """The zones in order of entry."""
    is_truncated: bool
    """Whether the visitor was in view at the start or the end of the footage."""
    confidence: float | None


class PeriodResponse(ResponseModel):
    start: str
    visitors: int
    """The identities that were present."""
    visits: int
    """The visits that started."""


class ZoneTotalResponse(ResponseModel):
    name: str
    visitors: int
    visits: int
    seconds: float
    median_s: float


class MoveResponse(ResponseModel):
    from_zone: str
    to_zone: str
    moves: int


class VisitSummaryResponse(ResponseModel):
    visitors: int
    returning_visitors: int
    min_visitors: int
    """The most identities that one camera showed at once."""
    uncertain_identities: list[int]
    unassigned_tracks: int
    median_stay_s: float
    peak_occupancy: int
    gap_s: float
    warnings: list[str]
    hours: list[PeriodResponse]
    days: list[PeriodResponse]
    zones: list[ZoneTotalResponse]
    moves: list[MoveResponse]
    visits: list[VisitResponse]


@router.get("")
def get_visits(
    workspace: WorkspaceDep, track_filter: TrackFilterDep, zones: ZonesQuery = None, gap_s: GapQuery = None
) -> VisitSummaryResponse:
    """The visits that the tracks which pass the filter make up. `zone` and `gap` are not stored."""
    with workspace.open_reader() as store:
        return VisitSummaryResponse.model_validate(preview_visits(store, zones, gap_s, track_filter).as_dict())


@router.put("/options")
def save_visit_options(
    workspace: WorkspaceDep,
    zones: Annotated[list[str] | None, Body(description="Each is [CAMERA:]NAME=CORNERS.")] = None,
    gap_s: Annotated[float | None, Body()] = None,
) -> VisitSummaryResponse:
    """Store the zones and the gap, and write visits.csv and visits.html. An omitted option keeps its value."""
    if not is_writable(workspace.directory):
        raise UsageError("this run is read-only, so its zones and gap cannot be saved")
    return VisitSummaryResponse.model_validate(count_visits(workspace.directory, zones=zones, gap_s=gap_s).as_dict())
