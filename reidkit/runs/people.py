"""Keeping a run's people in step with its gallery, and renaming them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from reidkit.directories import format_path
from reidkit.errors import ReidkitError, UsageError
from reidkit.files import compute_fingerprint, compute_sha256
from reidkit.gallery.layout import list_gallery, to_name_key
from reidkit.gallery.loading import Gallery
from reidkit.media.photo import limit_height, to_jpeg
from reidkit.reports.outputs import THUMBNAIL_HEIGHT
from reidkit.runs.gallery_files import move_person
from reidkit.store.journal import Operation
from reidkit.store.store import Store

log = logging.getLogger(__name__)

THUMBNAILS_PER_PERSON = 3
MAX_PEOPLE_WITH_ALL_THUMBNAILS = 100
"""With more assigned names than this, each person has one thumbnail."""


def is_gallery_current(store: Store, gallery: Gallery) -> bool:
    """Whether nobody in `gallery` has been erased or renamed since it was loaded. Call it in the write transaction."""
    if any(operation.kind in ("erase", "rename") for operation in store.journal.list_pending()):
        return False
    return all(directory.exists() for directory in {photo.path.parent for photo in gallery.photos})


def sync_people(store: Store, gallery: Gallery) -> None:
    """Store the gallery's people. One whose directory was renamed keeps their id, and with it their reviews."""
    if store.state.get("people_fingerprint") == gallery.fingerprint:
        return
    digests: dict[str, set[str]] = {name: set() for name in gallery.names}
    for photo, digest in zip(gallery.photos, gallery.digests, strict=False):
        digests[photo.person].add(digest)
    with store.transaction():
        if is_gallery_current(store, gallery):
            for name, new_name in list(_detect_renames(store, digests, digests)):
                log.info("%s has been renamed to %s in the gallery", name, new_name)
                _rename_in_store(store, name, new_name, None)
            store.names.put_photo_digests(digests)
            store.state.put("people_fingerprint", gallery.fingerprint)


def store_thumbnails(store: Store, gallery: Gallery) -> None:
    """Store who is enrolled, and thumbnails of those whom a track refers to."""
    with store.transaction(write=False):
        assigned_keys = set(map(to_name_key, store.names.list_assigned_names()))
        fingerprint = compute_fingerprint(gallery.fingerprint, sorted(assigned_keys), gallery.failures)
        if store.state.get("thumbnail_fingerprint") == fingerprint:
            return
        erasure_count = store.decisions.count_erasures()
    limit = THUMBNAILS_PER_PERSON if len(assigned_keys) <= MAX_PEOPLE_WITH_ALL_THUMBNAILS else 1
    thumbnails: dict[str, list[bytes]] = {name: [] for name in gallery.names}
    for photo in gallery.photos:
        if to_name_key(photo.person) in assigned_keys and len(thumbnails[photo.person]) < limit:
            try:
                thumbnails[photo.person].append(to_jpeg(limit_height(photo.read(), THUMBNAIL_HEIGHT)))
            except ReidkitError as error:  # it has changed since the gallery was loaded
                log.warning("%s", error)
    with store.transaction():
        if store.decisions.count_erasures() == erasure_count and is_gallery_current(store, gallery):
            store.names.put_people(thumbnails)
            failures = [(format_path(path), message) for path, message in gallery.failures if path.parent.exists()]
            store.put_settings(gallery_failures=failures)
            store.state.put("thumbnail_fingerprint", fingerprint)


def find_stored_name(store: Store, name: str, gallery: Path | None) -> str | None:
    """The run's name for the person `name`. It differs if their directory was renamed since the run last used it."""
    if (spelling := store.names.find_spelling(name)) or not (gallery and gallery.is_dir()):
        return spelling
    layout, key = list_gallery(gallery), to_name_key(name)
    digests = {
        compute_sha256(path) for path, owner in layout.photos.items() if to_name_key(owner) == key and path.is_file()
    }
    return next(
        (old_name for old_name, _ in _detect_renames(store, {name: digests}, set(layout.photos.values()))), None
    )


def begin_rename(store: Store, name: str, new_name: str, gallery: Path | None, undone_id: int | None = None) -> None:
    """Journal a rename, for `journal.complete_operations`. With `undone_id`, it is logged as the undo of that one."""
    with store.transaction():
        stored_name = find_stored_name(store, name, gallery)
        if stored_name and store.names.find_id(new_name) not in (None, store.names.find_id(stored_name)):
            raise UsageError(f"{store.directory}: has somebody else called {store.names.find_spelling(new_name)!r}")
        payload = {"name": name, "stored_name": stored_name, "new_name": new_name, "undone_id": undone_id}
        store.journal.add("rename", **payload, gallery=gallery and str(gallery.absolute()))


def complete_rename(store: Store, operation: Operation) -> None:
    """The directory is moved inside the transaction, so a live run's writer sees both changes or neither."""
    payload = operation.payload
    gallery, new_name = payload["gallery"] and Path(payload["gallery"]), payload["new_name"]
    try:
        with store.transaction():
            if payload["stored_name"]:
                _rename_in_store(store, payload["stored_name"], new_name, gallery, payload["undone_id"])
            if gallery:
                move_person(gallery, payload["name"], new_name)
            store.journal.remove(operation)
            store.journal.add("write_outputs", vacuum=False)
    except OSError:  # the gallery refuses the move, and a retry would block every later operation
        with store.transaction():
            store.journal.remove(operation)
        raise


def _rename_in_store(
    store: Store, name: str, new_name: str, gallery: Path | None, undone_id: int | None = None
) -> None:
    if name == new_name or not (person_id := store.names.find_id(name)):
        return
    store.names.rename(name, new_name)
    store.outbox.rename_person(name, new_name)
    decision_id = store.decisions.add("undo" if undone_id else "rename", person_id)
    if undone_id:
        store.decisions.revert(undone_id, decision_id)
    else:
        store.decisions.add_rename(decision_id, person_id, name, gallery)


def _detect_renames(
    store: Store, digests: Mapping[str, set[str]], gallery_names: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield a stored name that has left the gallery, with the new key of `digests` that has most of its photos."""
    gallery_keys, new_owners = set(map(to_name_key, gallery_names)), defaultdict(list)
    for name in (name for name in digests if not store.names.find_id(name)):
        for digest in digests[name]:
            new_owners[digest].append(name)
    assigned_names = set()
    for name, stored_digests in sorted(store.names.get_photo_digests().items()) if new_owners else ():
        counts = Counter(owner for digest in stored_digests for owner in new_owners[digest])
        for new_name, count in counts.most_common(1) if to_name_key(name) not in gallery_keys else ():
            if 2 * count > len(stored_digests) and new_name not in assigned_names:
                assigned_names.add(new_name)
                yield name, new_name
