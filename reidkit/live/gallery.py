"""The gallery of a live run, which is reloaded when its directory changes."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.gallery.layout import compute_gallery_version, list_gallery
from reidkit.gallery.loading import Gallery, open_gallery
from reidkit.runtime.pipeline_models import Models

log = logging.getLogger(__name__)

POLL_INTERVAL_S, MAX_POLL_INTERVAL_S = 1.0, 10.0
MAX_POLL_DUTY_CYCLE = 0.05

FileSignature = tuple[str, int, int]
"""A file's name, size and modification time, none of which changes when its directory is renamed."""


@dataclass(frozen=True, eq=False)
class GallerySnapshot:
    """What cameras match against. It is picklable, and refers to no model."""

    gallery: Gallery | None = None
    names: frozenset[str] = frozenset()

    def __contains__(self, name: object) -> bool:
        return name in self.names


@dataclass(frozen=True)
class _Enrolment:
    directory: Path
    signature: FileSignature | None
    """Of one of the person's photos."""
    gallery_names: frozenset[str]
    """Everyone who was enrolled at the same time, and therefore is not this person under a new name."""


class LiveGallery:
    """If `directory` is None, the gallery is empty and nobody is named."""

    def __init__(self, directory: Path | None, models: Models) -> None:
        self.snapshot = GallerySnapshot()
        """Replaced by a new object only when its content changes."""
        self.problem = ""
        """Why nobody can be named."""
        self.warning = ""
        """Why the gallery may be out of date."""
        self._directory, self._models = directory, models
        self._enrolments: dict[str, _Enrolment] = {}
        """By name, for the current and the previous snapshot: events of the previous one may still be queued."""
        self._moved: dict[str, tuple[str, Path] | None] = {}
        """The new name and directory of each person whose directory is missing, or None if they were removed."""
        if directory:
            self._version = compute_gallery_version(directory)
            self._load(directory)

    @property
    def gallery(self) -> Gallery | None:
        return self.snapshot.gallery

    def __contains__(self, name: object) -> bool:
        return self.get_current_name(str(name)) is not None

    def get_current_name(self, name: str) -> str | None:
        """Return the name that the person enrolled as `name` has on disk now, or None if they have been removed.

        This does not wait for a reload, so a rename loses no sighting and an erased person is not stored again.
        """
        if self.problem or not (enrolment := self._enrolments.get(name)):
            return None
        if _may_exist(enrolment.directory):
            return name
        moved = self._moved
        if name not in moved or ((destination := moved[name]) and not _may_exist(destination[1])):
            moved[name] = self._find_destination(enrolment)
        return destination[0] if (destination := moved[name]) else None

    def follow(self, stop: threading.Event) -> None:
        """Until `stop` is set, reload when the directory has changed and is stable, or while it has a read error."""
        previous_version, interval_s = None, POLL_INTERVAL_S
        while self._directory and not stop.wait(interval_s):
            started_s, previous_warning = time.thread_time(), self.warning
            try:
                version = compute_gallery_version(self._directory)
                interval_s = min((time.thread_time() - started_s) / MAX_POLL_DUTY_CYCLE, MAX_POLL_INTERVAL_S)
                interval_s = max(interval_s, POLL_INTERVAL_S)
                if version == previous_version and (version != self._version or self.warning):
                    self._reload(self._directory, has_changed=version != self._version)
                    self._version = version
                previous_version = version
            except Exception as error:
                error_message = error.strerror if isinstance(error, OSError) else type(error).__name__
                self.warning = f"it cannot be read ({error_message}), so the last good one is used"
            if self.warning and self.warning != previous_warning:
                log.warning("the gallery: %s", self.warning)

    def _reload(self, directory: Path, has_changed: bool) -> None:
        try:
            self._load(directory, quietly=not has_changed)
        except ReidkitError as error:
            self.snapshot, self.problem, self.warning = GallerySnapshot(self.gallery), str(error), ""
            log.warning("%s; nobody is named until that is fixed", error)
        if not (self.problem or self.warning):
            log.info("The gallery has changed, and holds %d people", len(self.snapshot.names))

    def _load(self, directory: Path, quietly: bool = False) -> None:
        previous, models = self.gallery, self._models
        gallery = open_gallery(directory, models.embedder, models.detector, previous, quietly, preload=True)
        names = frozenset(gallery.names)
        photo_paths = {photo.person: photo.path for photo in gallery.photos}
        enrolments = {name: _Enrolment(path.parent, _read_signature(path), names) for name, path in photo_paths.items()}
        if not (previous and (previous.fingerprint, previous.failures) == (gallery.fingerprint, gallery.failures)):
            enrolments = {name: self._enrolments[name] for name in self.snapshot.names} | enrolments
        elif not self.problem:
            enrolments, gallery = self._enrolments | enrolments, previous
        self._enrolments, self._moved, self.problem = enrolments, {}, ""
        if gallery is not previous:
            self.snapshot = GallerySnapshot(gallery, names)
        self.warning = (
            f"{gallery.unreadable_count} path(s) cannot be read, and are retried" if gallery.unreadable_count else ""
        )

    def _find_destination(self, enrolment: _Enrolment) -> tuple[str, Path] | None:
        assert self._directory
        photos: Iterable[tuple[Path, str]] = list_gallery(self._directory).photos.items() if enrolment.signature else ()
        for path, name in photos:
            if name not in enrolment.gallery_names and _read_signature(path) == enrolment.signature:
                return name, path.parent
        return None


def _may_exist(directory: Path) -> bool:
    """An I/O error, such as an unavailable drive, is not a removal."""
    with suppress(OSError):
        try:
            directory.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
    return True


def _read_signature(path: Path) -> FileSignature | None:
    with suppress(OSError):
        return path.name, (status := path.stat()).st_size, status.st_mtime_ns
    return None
