"""A person's gallery photos: listing and reading them, and removing one with undo."""

import secrets
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from reidkit.errors import UsageError
from reidkit.files import compute_fingerprint, write_atomically
from reidkit.gallery.layout import list_gallery
from reidkit.gallery.loading import erase_cached_vectors
from reidkit.media.photo import limit_height, read_photo, to_jpeg
from reidkit.reports.outputs import THUMBNAIL_HEIGHT
from reidkit.web.services.workspace import NotFoundError, Workspace

MAX_REMOVED_PHOTOS, UNDO_TIMEOUT_S = 8, 600.0


@dataclass(frozen=True)
class _RemovedPhoto:
    path: Path
    content: bytes
    erasure_count: int
    removed_at: float


def list_photos(workspace: Workspace, name: str) -> dict[str, Path]:
    """Return the person's photos by key. A key changes if its file is renamed or rewritten."""
    photos = list_gallery(workspace.require_gallery(), name).photos
    statuses = {path: path.lstat() for path, person in photos.items() if person == name}
    return {
        compute_fingerprint(str(path), status.st_size, status.st_mtime_ns): path for path, status in statuses.items()
    }


def read_thumbnail(workspace: Workspace, name: str, index: int) -> bytes:
    """Return one of a person's photos as a small JPEG. A symlink that leaves their directory is not followed."""
    paths = list(list_photos(workspace, name).values())
    if not (0 <= index < len(paths) and paths[index].resolve().is_relative_to(paths[index].parent.resolve())):
        raise NotFoundError("there is no such photo")
    return to_jpeg(limit_height(read_photo(paths[index]), THUMBNAIL_HEIGHT))


class PhotoRemover:
    """A removed photo is kept in memory only, so that an erasure has no file to miss."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._removed, self._lock = workspace, dict[str, _RemovedPhoto](), threading.Lock()

    def remove_photo(self, name: str, key: str) -> str:
        """Return the id that `restore_photo` takes."""
        with self._lock, self._workspace.open_writer(changes_gallery=True) as store:
            if not (path := (photos := list_photos(self._workspace, name)).get(key)):
                raise NotFoundError("that photo is no longer in the gallery; reload the page")
            if len(photos) == 1:
                raise UsageError("this is their only photo; enrol another first, or erase the person")
            if path.is_symlink():
                raise UsageError("this photo is a link to a file elsewhere; remove the link in the gallery directory")
            photo = _RemovedPhoto(path, path.read_bytes(), store.decisions.count_erasures(), time.monotonic())
            erase_cached_vectors(self._workspace.require_gallery(), [path])
            path.unlink()
            removal_id = secrets.token_hex(8)
            self._removed = dict([*self._removed.items(), (removal_id, photo)][-MAX_REMOVED_PHOTOS:])
        return removal_id

    def restore_photo(self, removal_id: str) -> None:
        """The write transaction excludes a concurrent erasure or rename."""
        with self._lock, self._workspace.open_writer(changes_gallery=True) as store, store.transaction():
            photo = self._removed.pop(removal_id, None)
            is_current = (
                photo and photo.erasure_count == store.decisions.count_erasures() and photo.path.parent.is_dir()
            )
            if not (photo and is_current and time.monotonic() - photo.removed_at < UNDO_TIMEOUT_S):
                raise NotFoundError("that photo can no longer be restored")
            if photo.path.exists():
                raise UsageError("another photo now has that file name")
            with write_atomically(photo.path) as partial:
                partial.write_bytes(photo.content)
