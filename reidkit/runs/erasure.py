"""Planning and executing an erasure. Rows are deleted in the transaction that journals the deletion of the files."""

import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from reidkit.files import PARTIAL_PREFIX, compute_fingerprint
from reidkit.gallery.layout import to_name_key
from reidkit.reports.registered import delete_output, describe_outputs
from reidkit.runs.constraints import build_components
from reidkit.runs.decisions import StaleRevisionError, find_majority_name
from reidkit.runs.gallery_files import (
    GalleryDeletion,
    check_deletable,
    compute_digest,
    delete_gallery_files,
    plan_person_deletion,
    plan_photo_deletion,
)
from reidkit.runs.people import find_stored_name
from reidkit.runs.tombstones import is_erased
from reidkit.store.database import STORE_FILE
from reidkit.store.directory import (
    BACKGROUNDS,
    EVIDENCE_DIRECTORY,
    HARVEST_INDEX,
    PACKS_DIRECTORY,
    RANKING_FILE,
    WORK_DIRECTORY,
    get_tracks_path,
    is_busy,
)
from reidkit.store.journal import Operation
from reidkit.store.registry import Output
from reidkit.store.rows import Sighting
from reidkit.store.store import Store

MAX_EVIDENCE_WRITE_S = 60.0
"""A live run's partial evidence file that is older than this was left by a kill."""


@dataclass(frozen=True)
class ErasurePlan:
    tracks: list[Sighting]
    """The tracks that are deleted."""
    unsure: list[Sighting] = field(default_factory=list)
    """The tracks that only lose the name, since they are more likely somebody else."""
    names: list[str] = field(default_factory=list)
    """The person's name in the gallery and in the run."""
    galleries: list[GalleryDeletion] = field(default_factory=list)
    packs: list[Output] = field(default_factory=list)
    digest: str = ""
    """Changes with the tracks and the photos. It does not depend on whether the unsure tracks are included."""

    @property
    def photo_paths(self) -> set[Path]:
        return {Path(path).parent.resolve() / Path(path).name for item in self.galleries for path in item["photos"]}

    @property
    def photo_count(self) -> int:
        return len(self.photo_paths)

    def check_digest(self, expected_digest: str | None) -> None:
        if expected_digest not in (None, self.digest):
            raise StaleRevisionError("what would be erased has changed since the preview; reload the page")


def plan_person_erasure(
    store: Store, name: str, gallery: Path | None = None, include_unsure: bool = False
) -> ErasurePlan:
    """The person's photos, the tracks that are named or confirmed as them, and the tracks merged with those."""
    with store.transaction(write=False):
        stored_name = find_stored_name(store, name, gallery)
        candidates = store.sightings.list_candidates(stored_name) if stored_name else []
        tracks = {sighting.id: sighting for sighting in candidates if sighting.status == "named"}
        tracks |= _find_merged_tracks(store, stored_name or name, tracks)
        unsure = [sighting for sighting in candidates if sighting.id not in tracks]
        galleries = [plan_person_deletion(gallery, name)] if gallery and gallery.is_dir() else []
        photos = [deletion["photos"] for deletion in galleries]
        digest = compute_fingerprint(sorted(tracks), sorted(sighting.id for sighting in unsure), photos)
        plan = ErasurePlan([*tracks.values()], unsure, sorted({name, stored_name or name}), galleries, digest=digest)
        if include_unsure:
            plan = replace(plan, tracks=plan.tracks + unsure, unsure=[])
        return _add_derived_files(store, plan, gallery)


def plan_track_erasure(store: Store, track_ids: Iterable[int], gallery: Path | None = None) -> ErasurePlan:
    with store.transaction(write=False):
        tracks = store.sightings.get_by_ids(track_ids)
        plan = ErasurePlan(list(tracks.values()), digest=compute_fingerprint(sorted(tracks)))
        return _add_derived_files(store, plan, gallery)


def plan_copy_erasure(store: Store, search_store: Store, names: list[str]) -> ErasurePlan:
    """What a search run holds of `names`, and of the tracks that were erased from `store`."""
    plans = [plan_person_erasure(search_store, name) for name in names]
    track_ids = {sighting.id for plan in plans for sighting in plan.tracks}
    copies = search_store.sources.list_all()
    for source in store.sources.list_all():
        for copy in copies if (tombstones := store.tombstones.list_for_source(source)) else ():
            is_same_name = f": {copy.name}".endswith(f": {source.name}")
            if copy.content.sha256 == source.content.sha256 and (source.content.sha256 or is_same_name):
                copy_ids = search_store.tracks.list_ids(copy)
                track_ids |= {
                    key for key in copy_ids if is_erased(search_store.tracks.get(key, with_crops=False), tombstones)
                }
    tracks = list(search_store.sightings.get_by_ids(track_ids).values())
    return _add_derived_files(search_store, ErasurePlan(tracks, names=names), None)


def begin_erasure(store: Store, plan: ErasurePlan) -> None:
    """Delete the plan's rows, and journal the rest for `journal.complete_operations`.

    Call it in the transaction in which `plan` was made.
    """
    track_ids = [sighting.id for sighting in plan.tracks]
    with store.transaction():
        # Any search page may show the person, since it also holds the query's photo.
        outputs = plan.packs + store.outputs.list_by_kind("ranking")
        check_deletable(output.path for output in outputs)
        check_deletable(Path(path) for deletion in plan.galleries for path in deletion["files"])
        check_deletable(output.path / HARVEST_INDEX for output in store.outputs.list_by_kind("harvest"))
        check_deletable(output.path / STORE_FILE for output in store.outputs.list_by_kind("search"))
        alias_ids = store.tracks.list_aliases(track_ids)
        store.outputs.remove(output.id for output in outputs + _list_enrolled_photos(store, track_ids))
        store.journal.add(
            "erase",
            names=plan.names,
            track_ids=track_ids,
            alias_ids=alias_ids,
            galleries=plan.galleries,
            outputs=describe_outputs(outputs),
        )
        store.decisions.add("erase")
        _delete_rows(store, plan.names, track_ids, plan.galleries)


def delete_erased_data(store: Store, operation: Operation) -> None:
    """Delete what a journalled erasure lists, except the copies in other runs and the outputs that are rewritten."""
    payload = operation.payload
    for deletion in payload["galleries"]:
        delete_gallery_files(deletion)
    with store.transaction():  # format 2 journalled an erasure before it deleted the rows
        _delete_rows(store, payload["names"], payload["track_ids"], payload["galleries"])
    for output in payload["outputs"]:
        delete_output(output)
    delete_cached_files(store.directory)
    shutil.rmtree(store.directory / WORK_DIRECTORY, ignore_errors=True)
    max_mtime = time.time() - MAX_EVIDENCE_WRITE_S * is_busy(store.directory)
    for path in list(store.directory.rglob(f"{PARTIAL_PREFIX}*")):
        with suppress(FileNotFoundError):
            if path.parent != store.directory / EVIDENCE_DIRECTORY or path.stat().st_mtime <= max_mtime:
                path.unlink()


def delete_cached_files(directory: Path) -> None:
    """Delete the run's search page, the packs that the app holds for download, and the heat maps' backgrounds."""
    (directory / RANKING_FILE).unlink(missing_ok=True)
    for name in (PACKS_DIRECTORY, BACKGROUNDS):
        shutil.rmtree(directory / name, ignore_errors=True)


def _find_merged_tracks(store: Store, name: str, track_ids: Collection[int]) -> dict[int, Sighting]:
    """A merged group in which another name prevails is that other person, with some misnamed tracks."""
    constraints, merged = store.reviews.get_constraints(), dict[int, Sighting]()
    components = build_components(constraints)
    for component in {components[track_id] for track_id in track_ids if track_id in components}:
        sightings = store.sightings.get_by_ids(component.track_ids)
        if find_majority_name(sightings.values()) == name:
            merged |= {key: sighting for key, sighting in sightings.items() if constraints.allows(key, name)}
    return merged


def _add_derived_files(store: Store, plan: ErasurePlan, gallery: Path | None) -> ErasurePlan:
    """Add the packs that hold the plan's tracks or person, and the gallery photos that are crops of its tracks."""
    track_ids = [sighting.id for sighting in plan.tracks]
    sizes, photos = _get_crop_sizes(store, track_ids), _list_enrolled_photos(store, track_ids)
    track_ids += store.tracks.list_aliases(track_ids)
    sizes |= {photo.digest: photo.size for photo in photos}
    paths = [gallery, store.get_settings().gallery, *(photo.path for photo in photos)] if sizes else []
    directories = sorted({Path(path).resolve() for path in paths if path and Path(path).is_dir()})
    deletions = [plan_photo_deletion(directory, sizes) for directory in directories]
    person_ids = filter(None, map(store.names.find_id, plan.names))
    return replace(
        plan,
        galleries=plan.galleries + [deletion for deletion in deletions if deletion["photos"]],
        packs=store.outputs.list_containing("pack", track_ids, person_ids),
    )


def _get_crop_sizes(store: Store, track_ids: Iterable[int]) -> dict[str, int]:
    """By digest, the size in bytes of each of the tracks' crops, including the dropped ones."""
    return {
        compute_digest(crop.jpeg): len(crop.jpeg)
        for track_id in track_ids
        for crop in store.tracks.get_crops(track_id) + store.track_edits.list_dropped_crops(track_id)
    }


def _list_enrolled_photos(store: Store, track_ids: list[int]) -> list[Output]:
    """Those from the tracks and their predecessors, except the crops of the other part of a track that was cut."""
    alias_ids = store.tracks.list_aliases(track_ids)
    retained_digests = _get_crop_sizes(store, set(alias_ids).difference(track_ids))
    photos = store.outputs.list_containing("photo", track_ids + alias_ids, [])
    return [photo for photo in photos if photo.digest not in retained_digests]


def _delete_rows(store: Store, names: list[str], track_ids: list[int], galleries: list[GalleryDeletion]) -> None:
    erased = store.sightings.get_by_ids(track_ids)
    unnamed = store.sightings.get_by_ids(track_id for name in names for track_id in store.names.list_track_ids(name))
    event_ids = [f"{sighting.video}/{sighting.track}" for sighting in erased.values()]
    store.outbox.remove_name(None, event_ids)
    store.tombstones.add(erased)
    store.tracks.drop(erased)
    for name in names:
        store.outbox.remove_name(name, [])
        store.names.remove_name(name)
    # An annotated video shows no unsure name, but it may predate a review.
    labelled = [*erased.values(), *(sighting for sighting in unnamed.values() if sighting.status != "unsure")]
    labelled_videos = {sighting.video for sighting in labelled}
    for video in {sighting.video for sighting in (erased | unnamed).values()}:
        if source := store.sources.find_by_name(video):
            if video in labelled_videos:
                store.sources.put(replace(source, annotated_name=""))
            store.tracks.drop_strangers(source)
            get_tracks_path(store.directory, video).unlink(missing_ok=True)
    remove_gallery_photos(store, galleries)
    keys = [f"/{to_name_key(name)}/" for name in names]
    failures = store.get_settings().gallery_failures
    store.put_settings(
        gallery_failures=[
            failure
            for failure in failures
            if not any(key in f"/{to_name_key(Path(failure[0]).as_posix())}" for key in keys)
        ]
    )


def remove_gallery_photos(store: Store, galleries: list[GalleryDeletion]) -> None:
    """Delete the thumbnails of everyone who loses a photo. The next refresh with the gallery restores the others."""
    store.names.remove_thumbnails(name for deletion in galleries for name in deletion["names"])
    store.state.put("people_fingerprint", None)
    store.state.put("thumbnail_fingerprint", None)
