"""Routes that review and edit tracks, and merge, split and erase identities."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body

from reidkit.api import review
from reidkit.runs import decisions
from reidkit.store.store import Store
from reidkit.store.track_edits import TrackPart
from reidkit.web.api.schemas import ResponseModel, RevisionResponse, TrackResponse
from reidkit.web.dependencies import MAX_TRACK_IDS, Digest, NameField, Revision, WorkspaceDep
from reidkit.web.services import reviewing
from reidkit.web.services.workspace import MAX_ID, NotFoundError, get_sighting, require_identity

router = APIRouter()
TrackIdsField = Annotated[list[int], Body(max_length=MAX_TRACK_IDS)]


class ReviewResponse(ResponseModel):
    track_id: int
    person: str
    verdict: Literal["confirmed", "rejected"]
    time: float
    """In seconds since 1970."""


class ReviewedTrackResponse(TrackResponse, RevisionResponse):
    reviews: list[ReviewResponse]


class IdentityChangeResponse(RevisionResponse):
    identity: int


class CutResponse(RevisionResponse):
    track: int
    """The id of the detached part."""


class ErasurePreviewResponse(ResponseModel):
    photos: int
    tracks: int
    unsure: int
    """How many tracks would only lose the name."""
    digest: str
    """Pass this to the erasure, which is then refused if it would delete anything else."""


class IdentityErasureResponse(ResponseModel):
    tracks: int


def _serialize_reviewed_track(store: Store, track_id: int) -> ReviewedTrackResponse:
    return ReviewedTrackResponse(
        **get_sighting(store, track_id).as_dict(),
        reviews=list(map(ReviewResponse.model_validate, store.reviews.list_for_track(track_id))),
        revision=store.decisions.get_revision(),
    )


@router.get("/tracks/{track}", tags=["review"])
def get_track(workspace: WorkspaceDep, track: int) -> ReviewedTrackResponse:
    with workspace.open_reader() as store:
        return _serialize_reviewed_track(store, track)


@router.put("/tracks/{track}/review", tags=["review"])
def put_review(
    workspace: WorkspaceDep,
    track: int,
    person: NameField,
    verdict: Annotated[Literal["confirmed", "rejected"], Body()],
    revision: Revision = None,
) -> ReviewedTrackResponse:
    with workspace.open_writer() as store, store.transaction():
        decisions.review_track(store, get_sighting(store, track).id, person, verdict == "confirmed", revision)
        return _serialize_reviewed_track(store, track)


@router.delete("/tracks/{track}/review", tags=["review"])
def clear_review(
    workspace: WorkspaceDep, track: int, person: str | None = None, revision: Revision = None
) -> ReviewedTrackResponse:
    """Clear the verdict on `person`, or without `person`, every decision about the track."""
    with workspace.open_writer() as store, store.transaction():
        decisions.clear_track(store, get_sighting(store, track).id, person, revision)
        return _serialize_reviewed_track(store, track)


@router.post("/reviews", tags=["review"])
def put_reviews(
    workspace: WorkspaceDep,
    person: NameField,
    confirmed: TrackIdsField = [],  # noqa: B006  (FastAPI copies it)
    rejected: TrackIdsField = [],  # noqa: B006
    allow_overwrite: Annotated[bool, Body()] = False,
    revision: Revision = None,
) -> RevisionResponse:
    """Confirm and reject several tracks as `person`, atomically. Replacing a confirmation needs `allow_overwrite`."""
    with workspace.open_writer() as store, store.transaction():
        reviewing.review_tracks(store, person, confirmed, rejected, allow_overwrite, revision)
        return RevisionResponse(revision=store.decisions.get_revision())


@router.post("/tracks/{track}/take-out", tags=["review"])
def split_track(workspace: WorkspaceDep, track: int, revision: Revision = None) -> IdentityChangeResponse:
    """Move the track out of its identity, into a new one."""
    with workspace.open_writer() as store, store.transaction():
        decision = decisions.split_track(store, get_sighting(store, track).id, revision)
    return IdentityChangeResponse(identity=decision.identity or 0, revision=decision.id)


@router.post("/tracks/{track}/cut", tags=["review"])
def cut_track(
    workspace: WorkspaceDep,
    track: int,
    seconds: Annotated[float, Body(ge=0, lt=1e10, description="The time of the cut, in seconds into the video.")],
    detach: Annotated[TrackPart, Body(description="The part that shows somebody else.")] = "later",
    revision: Revision = None,
) -> CutResponse:
    """Cut the track in two. The detached part becomes a new track, without a name and with an identity of its own."""
    with workspace.open_track_editor() as store:
        decision = decisions.cut_track(store, get_sighting(store, track).id, seconds, detach, revision)
        return CutResponse(track=store.decisions.list_detached_ids(decision.id)[0], revision=decision.id)


@router.delete("/tracks/{track}/crops/{rank}", tags=["review"])
def drop_crop(workspace: WorkspaceDep, track: int, rank: int, revision: Revision = None) -> RevisionResponse:
    """Stop showing and comparing one of the track's crops. It is kept for undo, until the track is deleted."""
    with workspace.open_track_editor() as store:
        return RevisionResponse(revision=decisions.drop_crop(store, get_sighting(store, track).id, rank, revision).id)


@router.post("/identities/{identity}/merge", tags=["review"])
def merge_identities(
    workspace: WorkspaceDep,
    identity: int,
    other: Annotated[int, Body()],
    allow_overlap: Annotated[bool, Body()] = False,
    revision: Revision = None,
) -> IdentityChangeResponse:
    """Merge `other` into `identity`. Two identities that are on screen together need `allow_overlap`."""
    with workspace.open_writer() as store, store.transaction():
        require_identity(store, identity)
        require_identity(store, other)
        decision = decisions.merge_identities(store, identity, other, revision, allow_overlap)
    return IdentityChangeResponse(identity=identity, revision=decision.id)


@router.post("/decisions/{decision}/undo", tags=["review"])
def undo_decision(workspace: WorkspaceDep, decision: int) -> RevisionResponse:
    """Undo any decision except an erasure."""
    with workspace.open_writer(changes_gallery=True) as store:
        if not (0 < decision < MAX_ID and store.decisions.get(decision)):
            raise NotFoundError("there is no such decision")
        review.undo(workspace.directory, decision)
        return RevisionResponse(revision=store.decisions.get_revision())


@router.get("/identities/{identity}/erasure", tags=["people"])
def preview_identity_erasure(workspace: WorkspaceDep, identity: int) -> ErasurePreviewResponse:
    with workspace.open_reader() as store:
        plan = reviewing.plan_identity_erasure(workspace, store, identity)
    return ErasurePreviewResponse(photos=plan.photo_count, tracks=len(plan.tracks), unsure=0, digest=plan.digest)


@router.delete("/identities/{identity}", tags=["people"])
def erase_identity(workspace: WorkspaceDep, identity: int, digest: Digest = None) -> IdentityErasureResponse:
    """Erase an identity's tracks, with their crops and vectors, and any gallery photos enrolled from them."""
    with workspace.open_writer() as store:
        require_identity(store, identity)
        track_count = review.erase(
            workspace.directory, identity=identity, expected_digest=digest, gallery=workspace.find_gallery()
        )
    return IdentityErasureResponse(tracks=track_count)
