"""Opening a run in a consistent state, and the one loop that keeps an open run up to date."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reidkit.errors import ReidkitError
from reidkit.gallery.loading import Gallery
from reidkit.live.delivery import clear_broker
from reidkit.runs.journal import SECONDS_PER_DAY, complete_operations, expire_tracks
from reidkit.runs.lookup import open_for_writing
from reidkit.runs.refresh import refresh_run, refresh_store
from reidkit.runtime.runner import Runner
from reidkit.store.database import StoreError, is_writable
from reidkit.store.directory import is_busy
from reidkit.store.store import Store

log = logging.getLogger(__name__)

LIVE_INTERVAL_S, APP_INTERVAL_S = 5.0, 1.0
EXPIRY_INTERVAL_S = 60.0
MAX_DUTY_CYCLE = 0.05
"""A large run is refreshed less often, so that the loop uses at most this fraction of one core."""
LIVE_BUSY_TIMEOUT_S = 5.0


def recover_run(store: Store) -> None:
    """Complete what a killed command left in the journal. A failure is logged, and the next command tries again."""
    try:
        if is_writable(store.directory) and complete_operations(store):
            clear_broker(store, None, required=False)
    except (ReidkitError, OSError) as error:
        log.warning("%s: an earlier erasure or rename is still incomplete: %s", store.directory, error)


def expire_stopped_run(store: Store) -> None:
    """Apply `keep_days` to a live run whose cameras are not running."""
    is_stopped = store.get_settings().kind == "live" and is_writable(store.directory) and not is_busy(store.directory)
    if is_stopped and expire_tracks(store):
        clear_broker(store, None, required=False)


@contextmanager
def open_run(directory: Path, exclusive: bool = False) -> Iterator[Store]:
    """Open an existing run, without erased or expired data. With `exclusive`, no `match` may write to it meanwhile."""
    with open_for_writing(directory) if exclusive else Store(directory) as store:
        recover_run(store)
        expire_stopped_run(store)
        yield store


class RefreshLoop:
    """A context manager whose thread refreshes a run and applies its retention. It logs errors, and retries.

    With `owns_run`, as for running cameras, it follows every change to the store and to `get_gallery()`. Otherwise it
    refreshes on request, while no other process holds the run's lock.
    """

    def __init__(
        self,
        directory: Path,
        get_embedder: Callable[[], Runner],
        get_gallery: Callable[[], Gallery | None],
        *,
        owns_run: bool = False,
    ) -> None:
        self.activity = ""
        """What the thread is doing, or empty."""
        self._directory, self._owns_run = directory, owns_run
        self._get_embedder, self._get_gallery = get_embedder, get_gallery
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._is_requested = self._should_reload_gallery = self._is_prepared = False
        self._next_expiry_s, self._error_message = -math.inf, ""
        self._refreshed_state: object = None
        self._thread = threading.Thread(target=self._run_loop, name="reidkit-refresh")

    def __enter__(self) -> "RefreshLoop":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def request_refresh(self, reload_gallery: bool = False) -> None:
        with self._lock:
            self._is_requested = True
            self._should_reload_gallery |= reload_gallery

    def _run_loop(self) -> None:
        min_interval_s = LIVE_INTERVAL_S if self._owns_run else APP_INTERVAL_S
        while not self._stop.is_set():
            with self._log_errors(), Store(self._directory) as store:
                if self._owns_run:
                    store.set_busy_timeout(LIVE_BUSY_TIMEOUT_S)
                self._refreshed_state = None  # a data version belongs to its connection
                while not self._stop.is_set():
                    started_s = time.thread_time()
                    self._refresh_if_needed(store)
                    cpu_s = time.thread_time() - started_s
                    self._prepare_once(store)
                    self._error_message = ""
                    self._stop.wait(max(min_interval_s, cpu_s / MAX_DUTY_CYCLE))
            self._stop.wait(min_interval_s)
        if self._is_requested and not self._owns_run:
            with self._log_errors(), Store(self._directory) as store:
                self._refresh_if_needed(store)

    @contextmanager
    def _log_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if str(error) != self._error_message:
                is_expected = isinstance(error, ReidkitError | OSError)
                log.warning("the report is not up to date: %s", error, exc_info=not is_expected)
            self._error_message = str(error)
        finally:
            self.activity = ""

    def _prepare_once(self, store: Store) -> None:
        """Embed the tracks that another model stored, and link them."""
        if not self._is_prepared and not self._stop.is_set():
            self.activity = "Preparing the search"
            embedder = self._get_embedder()
            if self._owns_run or not is_busy(self._directory):
                refresh_store(store, embedder, should_stop=self._stop.is_set)
            self._is_prepared, self._refreshed_state, self.activity = True, None, ""

    def _refresh_if_needed(self, store: Store) -> None:
        self._apply_retention(store)
        state = (store.get_data_version(), self._get_gallery()) if self._owns_run else None
        if self._owns_run:
            if state == self._refreshed_state and not self._is_requested:
                return
        elif not self._is_requested or is_busy(self._directory):
            return
        with self._lock:
            should_reload_gallery = self._should_reload_gallery
            self._is_requested = self._should_reload_gallery = False
        self.activity = "Updating names and identities"
        try:
            gallery = self._get_gallery() if self._owns_run or should_reload_gallery else None
            refresh_run(store, self._get_embedder() if gallery and not self._owns_run else None, gallery)
        except (StoreError, OSError):
            self.request_refresh(should_reload_gallery)
            raise
        self._refreshed_state, self.activity = state, ""

    def _apply_retention(self, store: Store) -> None:
        if self._owns_run:
            with suppress(ReidkitError, OSError):  # the command that journalled it has reported the error
                complete_operations(store)
        if time.monotonic() < self._next_expiry_s:
            return
        if self._owns_run:
            expire_tracks(store)
            with suppress(StoreError):  # a reader blocks the checkpoint, and the next attempt follows
                store.purge_deleted(vacuum=False, timeout_s=0)
        else:
            expire_stopped_run(store)
        keep_s = (store.get_settings().keep_days or math.inf) * SECONDS_PER_DAY
        self._next_expiry_s = time.monotonic() + min(EXPIRY_INTERVAL_S, keep_s)
