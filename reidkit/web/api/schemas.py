"""The response models that several groups of routes share."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from reidkit.reports.journeys import Journey
from reidkit.store.rows import Sighting

T = TypeVar("T")


class ResponseModel(BaseModel):
    model_config = ConfigDict(
        from_attributes=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class ErrorResponse(ResponseModel):
    detail: str
    code: Literal["stale", "overlap", "overwrite"] | None = None
    """With status 409. `stale`: the data changed after `revision` or `digest`. `overlap` and `overwrite`: repeat the
    request with `allow_overlap` or `allow_overwrite` to proceed."""


class PageResponse(ResponseModel, Generic[T]):
    # On older Pythons, pydantic fails to find the source of a parametrized model.
    model_config = ConfigDict(use_attribute_docstrings=False)

    total: int
    page: int
    items: list[T]


class TrackResponse(ResponseModel):
    id: int
    """Unique in the run."""
    video: str
    track: int
    """The track's number in its video."""
    camera: str
    start_s: float
    end_s: float
    start_time: str | None
    end_time: str | None
    status: Literal["named", "unsure", "unknown"]
    person: str | None
    runner_up: str | None
    score: float
    chance: float
    """The false-match probability."""
    confirmed: bool
    open: bool
    """Whether a live camera still has the person in view."""
    identity: int | None
    weight: float


class JourneyResponse(ResponseModel):
    cameras: list[str] = Field([])
    seconds_in_view: float = 0
    tracks: list[TrackResponse] = Field([])


class RevisionResponse(ResponseModel):
    revision: int
    """The run's revision after this request. For a decision, this is also its id."""


def serialize_track(sighting: Sighting) -> TrackResponse:
    return TrackResponse.model_validate(sighting.as_dict())


def serialize_journey(journey: Journey | None) -> dict[str, Any]:
    """Return the fields of `JourneyResponse`."""
    if not journey:
        return {}
    tracks = list(map(serialize_track, journey.sightings))
    return {"cameras": list(journey.cameras), "seconds_in_view": round(journey.seconds, 1), "tracks": tracks}
