"""Routes that list, enrol, rename and erase people."""

from typing import Annotated

from fastapi import APIRouter, Body

from reidkit.api import gallery
from reidkit.runs.decisions import check_name_is_current
from reidkit.web.api.decisions import ErasurePreviewResponse
from reidkit.web.api.schemas import ResponseModel, RevisionResponse
from reidkit.web.dependencies import (
    Digest,
    NameField,
    OptionalIdField,
    PhotoRemoverDep,
    Revision,
    UploadsDep,
    WorkspaceDep,
)
from reidkit.web.services import enrolment, photos

router = APIRouter(prefix="/gallery", tags=["gallery"])


class EnrolledPersonResponse(ResponseModel):
    name: str
    photos: int
    warnings: list[str]


class EnrolmentResponse(ResponseModel):
    photos: int
    """How many photos were added."""


class PhotoResponse(ResponseModel):
    key: str
    number: int
    """As `/gallery/photo.jpg` takes it."""


class PhotoRemovalResponse(ResponseModel):
    removal: str
    """The id with which the removal can be undone, for 10 minutes or until any erasure."""


class RenameResponse(RevisionResponse):
    name: str


class PersonErasureResponse(ResponseModel):
    photos: int
    tracks: int
    unsure: int
    """How many tracks only lost the name."""


@router.get("")
def list_gallery(workspace: WorkspaceDep) -> list[EnrolledPersonResponse]:
    return [
        EnrolledPersonResponse(name=person.name, photos=person.photo_count, warnings=person.warnings)
        for person in enrolment.list_enrolled(workspace)[0]
    ]


@router.post("")
def enrol_person(
    workspace: WorkspaceDep,
    uploads: UploadsDep,
    name: NameField,
    track: OptionalIdField = None,
    upload: Annotated[str | None, Body()] = None,
    person: Annotated[int | None, Body()] = None,
    revision: Revision = None,
) -> EnrolmentResponse:
    """Enrol the crops of a `track`, or the `person` with that index in an `upload`."""
    if track is not None:
        return EnrolmentResponse(photos=enrolment.enrol_track(workspace, name, track, revision))
    crop = uploads.get(upload or "").crop_person(person)
    return EnrolmentResponse(photos=enrolment.enrol_crop(workspace, name, crop, revision))


@router.get("/photos")
def list_photos(workspace: WorkspaceDep, name: str) -> list[PhotoResponse]:
    return [PhotoResponse(key=key, number=index) for index, key in enumerate(photos.list_photos(workspace, name))]


@router.delete("/photos")
def remove_photo(remover: PhotoRemoverDep, name: str, key: str) -> PhotoRemovalResponse:
    """Delete one of a person's photos, unless it is their only one."""
    return PhotoRemovalResponse(removal=remover.remove_photo(name, key))


@router.post("/removals/{removal}/undo")
def restore_photo(remover: PhotoRemoverDep, removal: str) -> EnrolmentResponse:
    remover.restore_photo(removal)
    return EnrolmentResponse(photos=1)


@router.post("/rename")
def rename_person(
    workspace: WorkspaceDep, name: NameField, new_name: NameField, revision: Revision = None
) -> RenameResponse:
    with workspace.open_writer(changes_gallery=True) as store:
        check_name_is_current(store, new_name.strip(), revision)
        gallery.gallery_rename(
            workspace.require_gallery(), name, new_name.strip(), workspace.directory, revision=revision
        )
        return RenameResponse(name=new_name.strip(), revision=store.decisions.get_revision())


@router.get("/erasure")
def preview_person_erasure(workspace: WorkspaceDep, name: str, unsure: bool = False) -> ErasurePreviewResponse:
    """What `DELETE /api/gallery` would delete, given the same `name` and `unsure`."""
    with workspace.open_reader() as store:
        plan = enrolment.plan_erasure(workspace, store, name, unsure)
    return ErasurePreviewResponse(
        photos=plan.photo_count, tracks=len(plan.tracks), unsure=len(plan.unsure), digest=plan.digest
    )


@router.delete("")
def erase_person(
    workspace: WorkspaceDep, name: str, unsure: bool = False, digest: Digest = None
) -> PersonErasureResponse:
    """Erase a person from the gallery and from this run. With `unsure`, their unsure tracks are deleted too."""
    with workspace.open_writer():
        removed = gallery.gallery_remove(
            workspace.find_gallery(), name, workspace.directory, unsure=unsure, expected_digest=digest
        )
    return PersonErasureResponse.model_validate(removed)
