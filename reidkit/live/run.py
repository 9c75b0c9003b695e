"""Starting and stopping the components of a live run.

Workers run the cameras, and one thread polls each worker. The calling thread stores their events. Every component that
may block has its own thread: the gallery, the refresh loop, each sink and the caller's `on_event`.
"""

import logging
import signal
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from reidkit.cpu import get_cpu_count
from reidkit.directories import format_path
from reidkit.errors import ReidkitError
from reidkit.live.camera import Camera, CameraEvent
from reidkit.live.camera_workers import create_camera_workers
from reidkit.live.gallery import LiveGallery
from reidkit.live.maintenance import RefreshLoop, recover_run
from reidkit.live.metrics import Metrics
from reidkit.live.sinks import make_sinks
from reidkit.live.site import SiteSettings
from reidkit.live.threads import start_thread
from reidkit.live.writer import MAX_HELD_EVENTS, EventWriter
from reidkit.reports.run import Run
from reidkit.runs.journal import expire_tracks
from reidkit.runs.model_terms import record_models
from reidkit.runs.refresh import refresh_run
from reidkit.runtime.bundled import EMBEDDER_PATHS
from reidkit.runtime.pipeline_models import Models
from reidkit.store.database import StoreError
from reidkit.store.directory import REPORT_FILE, check_claim, choose_default_directory, claim_run, is_run
from reidkit.store.events import SightingEvent
from reidkit.store.rows import Source
from reidkit.store.store import Store, read_settings

log = logging.getLogger(__name__)

DEFAULT_KEEP_DAYS = 30.0
SHUTDOWN_TIMEOUT_S = 2.0
"""How long a stopping run waits for its sinks and for `on_event`."""
RUNNING_BUSY_TIMEOUT_S, FINAL_BUSY_TIMEOUT_S = 0.5, 60.0
MAX_RECENT_EVENTS = 50

OnEvent = Callable[[dict[str, Any]], object]


def run_cameras(
    site: SiteSettings,
    config: Path | None,
    on_event: OnEvent,
    stop: threading.Event | None,
    open_context: Callable[["LiveRun"], AbstractContextManager[object]] = lambda run: nullcontext(),
) -> Run:
    """Run until `stop` is set or a signal arrives. The context `open_context(run)` is entered while cameras run."""
    # A URL's path distinguishes one recorder's channels. It may hold a password, which a 16-bit checksum cannot reveal.
    camera_keys = [f"{name} {zlib.crc32(camera.url.path.encode()) % 2**16}" for name, camera in site.cameras.items()]
    origin = format_path(config.resolve()) if config else "\n".join(camera_keys)
    directory = site.out or choose_default_directory(config.stem if config else "live", origin)
    check_claim(directory, "live", site.gallery)
    with _open_models(site, directory) as models, ExitStack() as stack:
        gallery = LiveGallery(site.gallery, models)
        signals = stack.enter_context(catch_stop_signals())
        store = stack.enter_context(claim_run(directory, "live", origin))
        recover_run(store)
        site = site if config else _restore_omitted_options(site, store)
        run = LiveRun(site, config, models, gallery, store)
        expire_tracks(store)
        try:
            with open_context(run):
                log.info("Watching %d camera(s) on %s", len(site.cameras), models.devices)
                log.info("Sightings are kept for %g days, and shown in %s", run.keep_days, directory / REPORT_FILE)
                run.process_cameras(on_event, lambda: bool(signals or (stop and stop.is_set())))
        except Exception:
            with suppress(StoreError, OSError):
                refresh_run(store, gallery=gallery.gallery)
            raise
        return refresh_run(store, gallery=gallery.gallery)


def _open_models(site: SiteSettings, directory: Path) -> Models:
    """Without `site.model`, a run keeps its bundled embedder, and the device selects one for any other run."""
    thread_count = max(get_cpu_count() // len(site.cameras), 1)
    if site.model:
        return Models.open(site.detector, site.model, site.device, thread_count, site.inspector)
    settings = read_settings(directory) if is_run(directory) else None
    if settings and settings.model_fingerprint and settings.model in (None, *EMBEDDER_PATHS):
        return Models.open(site.detector, settings.model, site.device, thread_count, site.inspector)
    return Models.open_for_device(site.detector, site.device, thread_count, site.inspector)


def _restore_omitted_options(site: SiteSettings, store: Store) -> SiteSettings:
    """For a run without a site file. A site file is itself the stored configuration, so deleting a line resets it."""
    settings = store.get_settings()
    stored = {"keep_unknown": settings.keep_unknown, "false_match_rate": settings.false_match_rate}
    return site.model_copy(
        update={name: value for name, value in stored.items() if value and name not in site.model_fields_set}
    )


class LiveRun:
    def __init__(
        self, site: SiteSettings, config: Path | None, models: Models, gallery: LiveGallery, store: Store
    ) -> None:
        self.site, self.config, self.models, self.gallery = site, config, models, gallery
        self.directory = store.directory
        self.recent_events: deque[SightingEvent] = deque(maxlen=MAX_RECENT_EVENTS)
        self._store, self._stop, self._errors = store, threading.Event(), list[BaseException]()
        self._callback_queue: SimpleQueue[SightingEvent | None] = SimpleQueue()
        self._sinks = make_sinks(site.webhook, site.webhook_token, site.mqtt, store.directory.resolve().name)
        with store.transaction():
            # An option that is omitted at a restart must not expire weeks of sightings.
            self.keep_days = site.keep_days or store.get_settings().keep_days or DEFAULT_KEEP_DAYS
            record_models(store, models.get_settings())
            store.put_settings(
                gallery=site.gallery and str(site.gallery.absolute()),
                false_match_rate=site.false_match_rate,
                keep_unknown=site.keep_unknown,
                keep_days=self.keep_days,
                site_zones=site.list_zones(),
            )
            store.outbox.subscribe([sink.name for sink in self._sinks])
            sources = [
                store.sources.find_by_name(name) or Source(name, None, "failed", camera=name) for name in site.cameras
            ]
            for source, camera in zip(sources, site.cameras.values(), strict=True):
                source.read_options = {"options": {"split": camera.split, "fisheye": camera.fisheye}}
                store.sources.put(source)
        self.cameras = {source.name: Camera(source.name, site, source) for source in sources}
        self.refresh_loop = RefreshLoop(self.directory, lambda: models.embedder, lambda: gallery.gallery, owns_run=True)
        self._writer = EventWriter(store, self.cameras, gallery, self._announce)
        self.metrics = Metrics(list(self.cameras.values()), gallery, self._writer, self._sinks)

    def process_cameras(self, on_event: OnEvent, is_stop_requested: Callable[[], bool]) -> None:
        """Return when the cameras have stopped. The first error of any thread stops them, and is raised here."""
        camera_events = SimpleQueue[CameraEvent]()
        with ExitStack() as stack:
            if self.site.metrics:
                stack.enter_context(self.metrics.serve_http(*self.site.metrics))
            self._writer.close_stale_sightings()
            self._store.set_busy_timeout(RUNNING_BUSY_TIMEOUT_S)
            stack.enter_context(self.refresh_loop)
            stack.enter_context(self._deliver_events(on_event))
            workers = create_camera_workers(list(self.cameras.values()), self.models, self.gallery, self.site.workers)
            gallery_thread = start_thread(self._errors, self.gallery.follow, self._stop)
            worker_threads = [
                start_thread(self._errors, worker.run_cameras, camera_events.put, self._record_delay, self._stop)
                for worker in workers
            ]
            try:
                self._write_events(worker_threads, camera_events, is_stop_requested)
            finally:
                self._stop.set()
                for thread in (*worker_threads, gallery_thread):
                    thread.join()
        if self._errors:
            raise self._errors[0]
        if self._writer.problem:
            raise StoreError(f"the latest sightings could not be stored: {self._writer.problem}")
        for camera in () if is_stop_requested() else self.cameras.values():  # otherwise all were recordings that ended
            if camera.problem:
                raise ReidkitError(f"{camera.name}: {camera.problem}")

    @contextmanager
    def _deliver_events(self, on_event: OnEvent) -> Iterator[None]:
        """Run the sinks and `on_event`. On exit they have SHUTDOWN_TIMEOUT_S to deliver what is pending."""

        def call_on_event() -> None:
            for event in iter(self._callback_queue.get, None):
                if is_abandoned.is_set():
                    return
                on_event(event.as_dict())

        finish, is_abandoned = threading.Event(), threading.Event()
        callback_thread = start_thread(self._errors, call_on_event)
        sink_threads = [start_thread(self._errors, sink.deliver, self.directory, finish) for sink in self._sinks]
        try:
            yield
        finally:
            finish.set()
            self._callback_queue.put(None)
            deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
            for thread in (callback_thread, *sink_threads):
                thread.join(max(deadline - time.monotonic(), 0))
            # A call to `on_event` cannot be interrupted. If one is blocked, its thread ends when that call returns.
            is_abandoned.set()
            for sink in self._sinks:
                sink.abort()
            for thread in sink_threads:
                thread.join()

    def _record_delay(self, camera_name: str, delay_s: float) -> None:
        self.metrics.delay.labels(camera_name).observe(delay_s)

    def _write_events(
        self,
        worker_threads: Sequence[threading.Thread],
        camera_events: SimpleQueue[CameraEvent],
        is_stop_requested: Callable[[], bool],
    ) -> None:
        while any(thread.is_alive() for thread in worker_threads) or not camera_events.empty():
            if self._errors or is_stop_requested():
                self._stop.set()
            with suppress(Empty):
                self._writer.add_event(camera_events.get(timeout=0.1))
            while not camera_events.empty():
                self._writer.add_event(camera_events.get())
            self._writer.flush()
        self._store.set_busy_timeout(FINAL_BUSY_TIMEOUT_S)
        self._writer.flush(is_final=True)

    def _announce(self, event: SightingEvent) -> None:
        self.recent_events.append(event)
        if self._callback_queue.qsize() < MAX_HELD_EVENTS:
            self._callback_queue.put(event)
        else:
            log.error("an event was not passed to on_event, since %d earlier ones are pending", MAX_HELD_EVENTS)


@contextmanager
def catch_stop_signals() -> Iterator[list[int]]:
    """Yield a list to which each SIGTERM and SIGINT is appended. Only the main thread receives signals."""
    received: list[int] = []
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
