"""The run directory of a `Site`. It is a live run: it has no footage, and its names are those given at the time."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from reidkit.errors import UsageError
from reidkit.live.caller_camera import CallerCamera
from reidkit.live.camera import CameraEvent
from reidkit.live.gallery import LiveGallery
from reidkit.live.maintenance import recover_run
from reidkit.live.writer import EventWriter, TrackKey
from reidkit.matching.sightings import TrackEvent
from reidkit.reports.run import Run
from reidkit.runs.model_terms import record_models
from reidkit.runs.people import sync_people
from reidkit.runs.refresh import refresh_run
from reidkit.runtime.caller_models import CallerModels
from reidkit.store.database import StoreError
from reidkit.store.directory import check_claim, is_run
from reidkit.store.store import Store, read_settings

ORIGIN = "reidkit.Site"
RUNNING_BUSY_TIMEOUT_S, FINAL_BUSY_TIMEOUT_S = 0.5, 60.0


def check_site_directory(directory: Path, gallery: Path | None) -> None:
    check_claim(directory, "live", gallery)
    if is_run(directory) and read_settings(directory).origin != ORIGIN:
        raise UsageError(f"{directory}: holds a run that no Site has written; choose another out=")


class CallerRun:
    """It is not thread-safe."""

    def __init__(self, store: Store, models: CallerModels, gallery: LiveGallery | None) -> None:
        """The run's other settings must have been stored."""
        self._store, self._models, self._gallery = store, models, gallery
        self._cameras: dict[str, CallerCamera] = {}
        self._has_recorded_detector = models.has_detector
        recover_run(store)
        record_models(store, models.get_settings())
        if gallery and gallery.gallery:
            sync_people(store, gallery.gallery)
        self._writer = EventWriter(store, self._cameras, self, lambda event: None)
        self._writer.close_stale_sightings()
        store.set_busy_timeout(RUNNING_BUSY_TIMEOUT_S)

    def get_current_name(self, name: str) -> str | None:
        return self._gallery.get_current_name(name) if self._gallery else None

    def add_camera(self, camera: CallerCamera) -> None:
        """Each `Site` adds a source, `NAME-2` and so on, since times and track ids start again."""
        source = camera.source
        with self._store.transaction():
            names = (source.camera if number == 1 else f"{source.camera}-{number}" for number in count(1))
            source.name = next(name for name in names if not self._store.sources.find_by_name(name))
            self._store.sources.put(source)
        self._cameras[source.camera] = camera

    def add_events(self, camera: str, events: Iterable[TrackEvent]) -> None:
        for event in events:
            self._writer.add_event(CameraEvent(camera, event))
        self._writer.flush()
        if self._models.has_detector and not self._has_recorded_detector:
            with suppress(StoreError):  # The next frame tries again.
                record_models(self._store, self._models.get_settings())
                self._has_recorded_detector = True

    def finish(self) -> Run:
        self._store.set_busy_timeout(FINAL_BUSY_TIMEOUT_S)
        self._writer.flush(is_final=True)
        if self._writer.problem:
            raise StoreError(f"the latest tracks could not be stored: {self._writer.problem}")
        return refresh_run(self._store, self._models.embedder, self._gallery.gallery if self._gallery else None)

    def read_identities(self, keys: Iterable[TrackKey]) -> dict[TrackKey, int]:
        """The run's identities. A track that has none there gets a number that the run does not use."""
        with self._store.transaction(write=False):
            identities, find_id = self._store.identities.get_all(), self._store.tracks.find_id
            unused_numbers = count(max([self._store.state.get("max_identity", 0), *identities.values()]) + 1)
            return {
                (camera, number): identities.get(find_id(self._cameras[camera].source, number) or 0)
                or next(unused_numbers)
                for camera, number in keys
            }
