"""The run that the app serves: access to its store, its gallery and its models. No setting is cached."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from reidkit.errors import ReidkitError, UsageError
from reidkit.gallery.loading import Gallery, open_gallery
from reidkit.live.maintenance import RefreshLoop, open_run
from reidkit.live.run import LiveRun
from reidkit.reports.timeline import Timeline
from reidkit.runs.lookup import open_for_writing
from reidkit.runs.recordings import embed_missing_vectors
from reidkit.runtime.card import Kind
from reidkit.runtime.deferred import open_deferred_model
from reidkit.runtime.models import attach_inspector, find_stored_model
from reidkit.runtime.runner import Runner
from reidkit.store.rows import Sighting, Source
from reidkit.store.settings import RunSettings
from reidkit.store.store import Store
from reidkit.store.vectors import VectorCache

log = logging.getLogger(__name__)

MAX_ID = 2**53


class NotFoundError(UsageError):
    pass


class Workspace:
    """A context manager, which any thread may call. With `live`, it shares that run's models and refresh loop."""

    def __init__(
        self, directory: Path, gallery: Path | None = None, device: str = "auto", live: LiveRun | None = None
    ) -> None:
        if gallery and not gallery.is_dir():
            raise UsageError(f"the gallery {gallery} is not a directory")
        self.directory, self.live = directory, live
        self.refresh_loop = live.refresh_loop if live else RefreshLoop(directory, self.get_embedder, self._load_gallery)
        self._gallery_override, self._device = gallery, device
        self._models: dict[str, tuple[object, Runner]] = {}
        """By kind: the settings with which the model was opened, and the model."""
        self._model_lock, self._exit_stack = threading.Lock(), ExitStack()
        self._vector_cache = VectorCache()
        self._source_cache: tuple[object, dict[str, Source], Timeline] = None, {}, Timeline([])

    def __enter__(self) -> "Workspace":
        if not self.live:
            with open_run(self.directory):  # completes the journal and expires old tracks before the first request
                pass
            if self._device != "auto":
                self.get_embedder()  # a device that was requested and does not work is an error at startup
            self._exit_stack.enter_context(self.refresh_loop)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @contextmanager
    def open_reader(self) -> Iterator[Store]:
        """Yield a consistent snapshot of the store."""
        with Store(self.directory) as store, store.transaction(write=False):
            yield store

    @contextmanager
    def open_for_search(self) -> Iterator[Store]:
        """Yield the store outside a transaction, since a search may have to embed tracks first."""
        with Store(self.directory) as store:
            store.vectors.cache = self._vector_cache
            yield store

    @contextmanager
    def open_writer(self, changes_gallery: bool = False) -> Iterator[Store]:
        """Yield the store, and then request a refresh, which updates derived state in the background."""
        with Store(self.directory) as store:
            yield store
        self.refresh_loop.request_refresh(reload_gallery=changes_gallery)

    @contextmanager
    def open_track_editor(self) -> Iterator[Store]:
        """Like `open_writer`, but no rerun may run meanwhile, and the edited tracks are embedded afterwards."""
        embedder = self.get_embedder()
        with open_for_writing(self.directory) as store:
            yield store
            embed_missing_vectors(store, embedder)
        self.refresh_loop.request_refresh()

    def get_settings(self) -> RunSettings:
        with Store(self.directory) as store:
            return store.get_settings()

    def get_sources(self, store: Store) -> tuple[dict[str, Source], Timeline]:
        if (summary := store.sources.get_summary()) != (cache := self._source_cache)[0]:
            self._source_cache = cache = summary, (sources := store.sources.get_all()), Timeline(sources.values())
        return cache[1:]

    def find_gallery(self, settings: RunSettings | None = None) -> Path | None:
        if self._gallery_override:
            return self._gallery_override
        stored_path = (settings or self.get_settings()).gallery
        return Path(stored_path) if stored_path and Path(stored_path).is_dir() else None

    def require_gallery(self) -> Path:
        if not (gallery := self.find_gallery()):
            raise UsageError("this run has no gallery; start the app with --gallery DIR")
        return gallery

    def get_embedder(self) -> Runner:
        if self.live:
            return self.live.models.embedder
        settings = self.get_settings()
        return self._get_model("embedder", settings.model, settings.model_fingerprint, settings.inspector)

    def get_detector(self) -> Runner:
        return self.live.models.detector if self.live else self._get_model("detector", self.get_settings().detector)

    def redact_paths(self, message: str) -> str:
        """Remove the server's directories from a message that was written for the command line."""
        message = message.replace(f"reidkit erase {self.directory}", "reidkit erase RUN")
        gallery = self._gallery_override
        with suppress(ReidkitError):
            gallery = self.find_gallery()
        message = message.replace(f"the gallery {gallery}", "the gallery")
        for directory, label in ((gallery, "the gallery"), (self.directory, "this run")):
            for path in (directory.resolve(), directory.absolute()) if directory else ():
                pattern = rf"(?<![\w/]){re.escape(str(path))}"
                message = re.sub(rf"{pattern}(?![\w.-])", label, re.sub(rf"{pattern}([/\\]|: )", "", message))
        return message.removeprefix(f"{self.directory}: ")

    def _get_model(self, kind: Kind, path: str | None, fingerprint: str = "", inspector: str | None = None) -> Runner:
        with self._model_lock:
            if kind not in self._models or self._models[kind][0] != (path, fingerprint):
                runner = open_deferred_model(find_stored_model(path, kind), kind, self._device)
                runner = attach_inspector(runner, find_stored_model(inspector, "inspector"))
                self._models[kind] = (path, fingerprint), runner
            return self._models[kind][1]

    def _load_gallery(self) -> Gallery | None:
        with suppress(UsageError):  # it may have no usable photo
            if directory := self.find_gallery():
                return open_gallery(directory, self.get_embedder(), self.get_detector())
        return None


def get_sighting(store: Store, track_id: int) -> Sighting:
    if not (0 < track_id < MAX_ID and (sighting := store.sightings.get(track_id))):
        raise NotFoundError("there is no such track; it may have been erased, or have expired")
    return sighting


def get_source(store: Store, name: str) -> Source:
    if not (source := store.sources.find_by_name(name)):
        raise NotFoundError("there is no such video in this run")
    return source


def require_identity(store: Store, identity: int) -> list[int]:
    """Return the ids of the identity's tracks."""
    if not (0 < identity < MAX_ID and (track_ids := store.identities.get_members(identity))):
        raise NotFoundError(f"there is no identity {identity}; it may have been merged or erased")
    return track_ids
