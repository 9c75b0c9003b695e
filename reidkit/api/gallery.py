"""Enrolling, listing, renaming and erasing people. The gallery directory is the only record of who is enrolled."""

import io
import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from reidkit.errors import ReidkitError, UsageError
from reidkit.files import write_atomically
from reidkit.gallery import checks
from reidkit.gallery.layout import find_person_directories, list_gallery, normalize_name, resolve_name, to_name_key
from reidkit.gallery.loading import open_gallery
from reidkit.gallery.photos import SMALL_HEIGHT, find_person
from reidkit.live.delivery import clear_broker
from reidkit.live.maintenance import expire_stopped_run, open_run
from reidkit.media.photo import is_photo, read_photo
from reidkit.runs.arguments import Paths, parse_point, to_list, to_path
from reidkit.runs.decisions import check_name_is_current
from reidkit.runs.erasure import ErasurePlan, begin_erasure, plan_person_erasure
from reidkit.runs.gallery_files import (
    check_deletable,
    compute_digest,
    delete_gallery_files,
    move_person,
    plan_person_deletion,
)
from reidkit.runs.journal import complete_operations
from reidkit.runs.lookup import find_track, open_for_writing
from reidkit.runs.people import begin_rename
from reidkit.runtime.models import Model, attach_inspector, open_model
from reidkit.store.database import is_writable
from reidkit.store.store import Store
from reidkit.tracking.boxes import crop_box

log = logging.getLogger(__name__)

MAX_NAME_LENGTH, MAX_NAME_BYTES = 100, 255


@dataclass(frozen=True)
class Added:
    photos: list[Path]
    failures: dict[str, str]


@dataclass(frozen=True)
class GalleryListing:
    photos: dict[str, int]
    """The number of usable photos of each person."""
    warnings: list[tuple[str, str]]
    """Pairs of a name and a warning."""
    failures: dict[str, str]


@dataclass(frozen=True)
class Removed:
    photos: int
    tracks: int
    unsure: int = 0
    """The number of tracks that may have been the person, and only lost the name."""


def gallery_add(
    gallery: str | Path,
    name: str,
    photos: Paths = (),
    *,
    run: str | Path | None = None,
    track: int | None = None,
    video: str | None = None,
    detector: Model = None,
    point: str | Sequence[float] | None = None,
) -> Added:
    """Enrol a person from `photos`, which are files or directories, or from a `track` of a `run`.

    Only the person's crop is stored, without the photo's metadata. `point` selects one of several people in a photo,
    in pixels. `video` is required if the run has several.
    """
    _choose_person_directory(Path(gallery), name)
    photo_paths = [path for argument in to_list(photos) for path in _list_photos(Path(argument))]
    coordinates = parse_point(point)
    if (run is None) != (track is None) or not (photo_paths or run):
        raise UsageError("give photos, or both --run and --track")
    added_paths, jpegs, failures = [], [], {}
    if run is not None:
        with open_run(Path(run)) as store:
            videos = list(store.sources.get_all())
            if video is None and len(videos) != 1:
                raise UsageError(f"say which of the videos in {run} with --video: {', '.join(videos[:5])}")
            added_paths = enrol_track(store, Path(gallery), name, find_track(store, f"{video or videos[0]}#{track}").id)
    if photo_paths:
        detector_runner = open_model(detector, "detector", "cpu")
        for path in photo_paths:
            try:
                box = find_person(image := read_photo(path), detector_runner, coordinates)
                jpegs.append(encode_gallery_photo(crop_box(image, box) if box else image))
            except ReidkitError as error:
                failures[str(path)] = str(error).removeprefix(f"{path}: ")
                log.error("%s: %s", path, failures[str(path)])
    return Added(added_paths + enrol_photos(Path(gallery), name, jpegs), failures)


def enrol_photos(gallery: Path, name: str, jpegs: list[bytes]) -> list[Path]:
    directory = _choose_person_directory(gallery, name)
    contents = {directory / f"{compute_digest(jpeg)[:12]}.jpg": jpeg for jpeg in jpegs}
    for path, jpeg in contents.items():
        with write_atomically(path) as partial_path:
            partial_path.write_bytes(jpeg)
    return list(contents)


def enrol_track(store: Store, gallery: Path, name: str, track_id: int) -> list[Path]:
    """Enrol a track's crops, and register them so that erasing the track deletes them."""
    if is_writable(store.directory):
        with store.transaction():
            for crop in store.tracks.get_crops(track_id):
                store.outputs.add("photo", gallery, [track_id], digest=compute_digest(crop.jpeg), size=len(crop.jpeg))
    with store.transaction(write=is_writable(store.directory)):  # excludes a concurrent erasure
        return enrol_photos(gallery, name, [crop.jpeg for crop in store.tracks.get_crops(track_id)])


def encode_gallery_photo(crop: np.ndarray) -> bytes:
    """At this size, the gallery treats the photo as a crop, and runs no detector on it."""
    image = Image.fromarray(crop)
    image.thumbnail((SMALL_HEIGHT, SMALL_HEIGHT))
    image.save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def gallery_list(
    gallery: str | Path, *, model: Model = None, detector: Model = None, inspector: Model = None
) -> GalleryListing:
    """List who is enrolled, with warnings about similar people and poor photos."""
    embedder = attach_inspector(open_model(model, "embedder"), inspector)
    loaded = open_gallery(Path(gallery), embedder, open_model(detector, "detector"))
    counts = Counter(photo.person for photo in loaded.photos)
    failures = {str(path): message for path, message in loaded.failures}
    return GalleryListing({name: counts[name] for name in loaded.names}, checks.check_gallery(loaded), failures)


def gallery_rename(
    gallery: str | Path, name: str, new_name: str, runs: Paths = (), *, revision: int | None = None
) -> None:
    """Rename a person in the gallery and in `runs`. Any other run follows when it next uses the gallery.

    With `revision`, the rename is refused if the person has been renamed or erased since that revision of the run.
    """
    gallery, name, new_name = Path(gallery), normalize_name(name), normalize_name(new_name)
    _check_new_name(gallery, new_name)
    with ExitStack() as stack:
        stores = [stack.enter_context(open_run(directory, exclusive=True)) for directory in _resolve_runs(runs)]
        for store in stores:
            check_name_is_current(store, name, revision)
        if find_person_directories(gallery, name) or any(store.names.find_id(name) for store in stores):
            rename_person(gallery, name, new_name, stores)
        elif not any(_is_last_rename(store, name, new_name) for store in stores):
            raise _create_unknown_name_error(gallery, name, bool(stores))


def rename_person(
    gallery: Path | None, name: str, new_name: str, stores: list[Store], undone_id: int | None = None
) -> None:
    is_enrolled = gallery and find_person_directories(gallery, name)
    if gallery and to_name_key(name) != to_name_key(new_name):
        # After a kill, the gallery may have the new name while a run still has the old one.
        is_taken = find_person_directories(gallery, new_name) and (is_enrolled or not stores)
        if is_taken or _list_group_members(gallery, new_name):
            raise UsageError(f"{resolve_name(gallery, new_name)!r} is in the gallery already")
    check_deletable(find_person_directories(gallery, name) if gallery else [])
    with ExitStack() as transactions:
        for store in stores:
            transactions.enter_context(store.transaction())
            begin_rename(store, name, new_name, gallery, undone_id)
    if gallery and not stores:
        move_person(gallery, name, new_name)
    for store in stores:
        complete_operations(store)
    for store in stores:
        clear_broker(store, None, required=False)


def gallery_remove(
    gallery: str | Path | None,
    name: str,
    runs: Paths = (),
    *,
    unsure: bool = False,
    mqtt: str | None = None,
    expected_digest: str | None = None,
) -> Removed:
    """Erase a person's photos and cached vectors, and from `runs` their tracks and everything derived from those.

    Unsure tracks only lose the name, unless `unsure` is true. `mqtt` is the URL of the runs' broker, if that needs a
    login. With `expected_digest`, an erasure that differs from its preview is refused.
    """
    gallery, name = to_path(gallery), normalize_name(name)
    if gallery and not gallery.is_dir():
        raise UsageError(f"the gallery {gallery} is not a directory")
    if gallery and (members := _list_group_members(gallery, name)):
        raise UsageError(
            f"{name!r} is a group of people in {gallery}, so nothing was erased; erase each of "
            f"{', '.join(members[:8])}, or if they are one person, move their photos directly into {gallery / name}"
        )
    with ExitStack() as stack:
        stores = [stack.enter_context(open_for_writing(directory)) for directory in _resolve_runs(runs)]
        was_interrupted = False
        for store in stores:
            was_interrupted |= complete_operations(store)
            expire_stopped_run(store)
        is_known = (gallery and find_person_directories(gallery, name)) or any(
            store.names.find_id(name) for store in stores
        )
        if not (is_known or was_interrupted):
            raise _create_unknown_name_error(gallery, name, bool(stores))
        plans = []
        with ExitStack() as transactions:
            for store in stores:
                transactions.enter_context(store.transaction())
                plans.append(plan := plan_person_erasure(store, name, gallery, unsure))
                plan.check_digest(expected_digest)
                begin_erasure(store, plan)
        if gallery and not stores:
            plans.append(ErasurePlan([], galleries=[plan_person_deletion(gallery, name)]))
        photo_count = len({path for plan in plans for path in plan.photo_paths})
        if gallery and not stores:
            delete_gallery_files(plans[0].galleries[0])
        for store in stores:
            complete_operations(store)
        for store in stores:
            clear_broker(store, mqtt)
    return Removed(photo_count, sum(len(plan.tracks) for plan in plans), sum(len(plan.unsure) for plan in plans))


def check_name(name: str) -> str:
    if not re.fullmatch(r"[^./\\\s]([^/\\]*(?<!\s))?", name) or re.search(r"[\x00-\x1f]|^(@eaDir|__MACOSX)", name):
        raise UsageError(f"{name!r} cannot be a directory's name: use no slash, and no leading dot or space")
    if len(name) > MAX_NAME_LENGTH or len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise UsageError(f"that name is too long: use up to {MAX_NAME_LENGTH} characters and {MAX_NAME_BYTES} bytes")
    return name


def _check_new_name(gallery: Path, name: str) -> None:
    """`GROUP/NAME` is valid for a group that exists."""
    group, _, member = name.rpartition("/")
    is_in_group = group and any(other.startswith(f"{group}/") for other in _list_group_members(gallery, group))
    check_name(member if is_in_group else name)


def _list_group_members(gallery: Path, name: str) -> list[str]:
    names = set(list_gallery(gallery, name).photos.values()) if gallery.is_dir() else set()
    return sorted(member for member in names if to_name_key(member).startswith(f"{to_name_key(name)}/"))


def _choose_person_directory(gallery: Path, name: str) -> Path:
    if directories := find_person_directories(gallery, normalize_name(name)):
        return directories[0]
    if (directory := gallery / check_name(name)).exists() or _list_group_members(gallery, name):
        raise UsageError(f"{directory} is not one person's directory; choose another name")
    return directory


def _resolve_runs(runs: Paths) -> list[Path]:
    """In a fixed order, so that two commands cannot deadlock."""
    return sorted({Path(run).resolve() for run in to_list(runs)})


def _is_last_rename(store: Store, name: str, new_name: str) -> bool:
    """Whether the run's latest decision is this rename, as when the command is repeated after a kill."""
    return any(
        (to_name_key(decision.previous_name or ""), decision.person) == (to_name_key(name), new_name)
        for decision in store.decisions.list_recent(1)
    )


def _create_unknown_name_error(gallery: Path | None, name: str, has_runs: bool) -> UsageError:
    enrolled_names = set(list_gallery(gallery).photos.values()) if gallery else set()
    similar_names = sorted(other for other in enrolled_names if to_name_key(name) in to_name_key(other).split("/"))
    hint = f"; did you mean {' or '.join(map(repr, similar_names[:3]))}?" if similar_names else ""
    return UsageError(f"nobody called {name!r} is in {gallery or 'a gallery'}{' or those runs' * has_runs}{hint}")


def _list_photos(path: Path) -> list[Path]:
    photo_paths = sorted(filter(is_photo, path.iterdir())) if path.is_dir() else [path]
    if not path.exists() or not photo_paths:
        raise UsageError(f"{path}: no such photo, or no photos in it")
    return photo_paths
