"""Routes that create evidence packs."""

from typing import Annotated

from fastapi import APIRouter, Body

from reidkit.web.api.schemas import ResponseModel
from reidkit.web.dependencies import OptionalIdField, PacksDep, TrackFilterDep
from reidkit.web.services.packs import PackJob

router = APIRouter(prefix="/packs", tags=["packs"])


class PackResponse(ResponseModel):
    pack: str
    share: float
    """The progress, from 0 to 1."""
    done: bool
    error: str
    """Empty unless the pack has failed."""
    sightings: int
    rejected: int
    """How many of an identity's tracks are excluded because a review rejected them."""
    missing: dict[str, str]
    """Once `done`: why there is no clip, for each `VIDEO#TRACK` that has none."""


def _serialize_job(job: PackJob) -> PackResponse:
    return PackResponse(
        pack=job.id,
        share=job.progress,
        done=job.is_done,
        error=job.error_message,
        sightings=len(job.sightings),
        rejected=job.rejected_count,
        missing=job.missing_clips,
    )


@router.post("")
def start_pack(
    packs: PacksDep,
    track_filter: TrackFilterDep,
    person: Annotated[str | None, Body()] = None,
    identity: OptionalIdField = None,
    blur_others: Annotated[bool, Body()] = False,
) -> PackResponse:
    """Start writing the evidence pack of a `person` or an `identity`, with the sightings that pass the filter."""
    return _serialize_job(packs.start(person, identity, track_filter, blur_others))


@router.get("/{pack}")
def get_pack(packs: PacksDep, pack: str) -> PackResponse:
    """Once it is `done`, download it from `/packs/{pack}.zip`."""
    return _serialize_job(packs.get(pack))
