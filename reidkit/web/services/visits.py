"""The visits that the app shows. A request's options apply to that request alone, until they are saved."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from reidkit.reports.visits.backgrounds import create_missing_backgrounds
from reidkit.reports.visits.counting import require_identities, summarize_visits
from reidkit.reports.visits.options import VisitOptions, resolve_options
from reidkit.reports.visits.results import VisitSummary
from reidkit.store.rows import TrackFilter
from reidkit.store.store import Store
from reidkit.web.services.workspace import Workspace

MAX_CACHED_PAGES = 8
RENDER_TIMEOUT_S = 0.15
REUSE_FACTOR = 5
"""While tracks keep arriving, a result is shown for this many times as long as it took to compute."""


def resolve_request_options(store: Store, zones: Sequence[str] | None, gap_s: float | None) -> VisitOptions:
    """Each of `zones` may have several lines. Blank lines are skipped."""
    require_identities(store)
    lines = None if zones is None else [line for text in zones for line in text.splitlines() if line.strip()]
    return resolve_options(store, lines, gap_s)


def preview_visits(
    store: Store, zones: Sequence[str] | None, gap_s: float | None, track_filter: TrackFilter
) -> VisitSummary:
    return summarize_visits(store, resolve_request_options(store, zones, gap_s), track_filter)


@dataclass
class _Job:
    data_version: object
    html: Future[str] = field(default_factory=Future)
    reuse_deadline: float = float("inf")


class VisitPageCache:
    """Counting reads every track, so it runs on a thread, and its result is kept until the run changes."""

    def __init__(self, workspace: Workspace, render: Callable[[Store, VisitSummary], str]) -> None:
        self._workspace, self._render = workspace, render
        self._jobs: dict[tuple[VisitOptions, TrackFilter], _Job] = {}
        self._last_decision_id, self._jobs_lock, self._counting_lock = 0, threading.Lock(), threading.Lock()

    def find_html(self, options: VisitOptions, track_filter: TrackFilter) -> str | None:
        """Return None while the visits are being counted. A result from before a decision is never returned."""
        with self._workspace.open_reader() as store:
            last_decision_id, data_version = store.decisions.get_last_id(), _get_data_version(store)
        with self._jobs_lock:
            if last_decision_id > self._last_decision_id:
                self._jobs, self._last_decision_id = {}, last_decision_id
            job = self._jobs.pop(key := (options, track_filter), None)
            if not job or (job.data_version != data_version and time.monotonic() > job.reuse_deadline):
                job = _Job(data_version)
                threading.Thread(target=self._run_job, args=(job, *key), name="reidkit-visits", daemon=True).start()
            self._jobs = dict([*self._jobs.items(), (key, job)][-MAX_CACHED_PAGES:])
        if not wait([job.html], RENDER_TIMEOUT_S).done:
            return None
        if job.html.exception():
            self._jobs.pop(key, None)
        return job.html.result()

    def _run_job(self, job: _Job, options: VisitOptions, track_filter: TrackFilter) -> None:
        try:
            with self._counting_lock, Store(self._workspace.directory) as store:
                create_missing_backgrounds(store)  # outside a transaction, so that decoding blocks no writer
                start_time = time.monotonic()
                with store.transaction(write=False):
                    html = self._render(store, summarize_visits(store, options, track_filter))
            job.reuse_deadline = time.monotonic() + REUSE_FACTOR * max(time.monotonic() - start_time, RENDER_TIMEOUT_S)
            job.html.set_result(html)
        except Exception as error:
            job.html.set_exception(error)


def _get_data_version(store: Store) -> object:
    """Return a value that changes with the tracks, their names and their identities."""
    derived_state = store.state.get("link_fingerprint"), store.state.get("naming_fingerprint")
    return store.tracks.get_summary(), store.sources.get_summary(), store.get_settings().unread, derived_state
