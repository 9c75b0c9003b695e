"""Listing the gallery, and enrolling people in it."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from reidkit.api import gallery as gallery_api
from reidkit.errors import UsageError
from reidkit.gallery import checks
from reidkit.gallery.layout import list_gallery, normalize_name
from reidkit.gallery.loading import open_gallery
from reidkit.runs import decisions
from reidkit.runs.erasure import ErasurePlan, plan_person_erasure
from reidkit.store.store import Store
from reidkit.web.services.workspace import NotFoundError, Workspace, get_sighting


@dataclass(frozen=True)
class EnrolledPerson:
    name: str
    photo_count: int
    warnings: list[str]


def list_enrolled(workspace: Workspace) -> tuple[list[EnrolledPerson], list[str]]:
    """Return the people in the gallery, and the warnings about photos that belong to none of them."""
    layout = list_gallery(directory := workspace.require_gallery())
    try:
        gallery = open_gallery(directory, workspace.get_embedder(), workspace.get_detector(), quietly=True)
        warnings, failures = checks.check_gallery(gallery), dict(gallery.failures)
    except UsageError:  # it has no usable photo yet
        warnings, failures = [], layout.error_messages | dict.fromkeys(layout.photos, "it shows no single person")
    for path, error_message in failures.items():
        warning = f"{normalize_name(path.name)} is not used: {error_message}"
        warnings.append(
            (layout.photos.get(path, ""), warning.replace("with 'reidkit gallery add'", "by enrolling it here"))
        )
    warnings_by_name, photo_counts = defaultdict[str, list[str]](list), Counter(layout.photos.values())
    for name, warning in warnings:
        warnings_by_name[name].append(warning)
    people = [
        EnrolledPerson(name, photo_counts[name], warnings_by_name[name]) for name in sorted(layout.person_directories)
    ]
    return people, warnings_by_name[""]


def enrol_crop(workspace: Workspace, name: str, crop: np.ndarray, revision: int | None) -> int:
    """Return the number of photos added."""
    directory, jpeg = workspace.require_gallery(), gallery_api.encode_gallery_photo(crop)
    with workspace.open_writer(changes_gallery=True) as store:
        decisions.check_name_is_current(store, name.strip(), revision)
        return len(gallery_api.enrol_photos(directory, name.strip(), [jpeg]))


def enrol_track(workspace: Workspace, name: str, track_id: int, revision: int | None) -> int:
    """Confirm the track as `name`, and enrol its crops. Return the number of photos added."""
    directory = workspace.require_gallery()
    gallery_api.enrol_photos(directory, name.strip(), [])  # raises if `name` cannot be a directory's name
    with workspace.open_writer(changes_gallery=True) as store:
        if not store.tracks.get_crops(get_sighting(store, track_id).id, 1):
            raise NotFoundError("no crops of this track were kept")
        decisions.review_track(store, track_id, name, True, revision)
        return len(gallery_api.enrol_track(store, directory, name.strip(), track_id))


def plan_erasure(workspace: Workspace, store: Store, name: str, include_unsure: bool) -> ErasurePlan:
    return plan_person_erasure(store, name, workspace.find_gallery(store.get_settings()), include_unsure)
