"""Evidence packs that are written in the background, and kept until they are downloaded."""

import logging
import os
import secrets
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from reidkit.api.pack import select_pack_sightings
from reidkit.errors import ReidkitError, UsageError
from reidkit.reports.pack import write_pack
from reidkit.store.directory import PACKS_DIRECTORY
from reidkit.store.rows import Sighting, TrackFilter
from reidkit.store.store import Store
from reidkit.web.services.workspace import NotFoundError, Workspace, require_identity

log = logging.getLogger(__name__)

MAX_PACKS = 4


@dataclass
class PackJob:
    id: str
    title: str
    path: Path
    sightings: list[Sighting]
    rejected_count: int
    erasure_count: int
    """The run's count of erasures when `sightings` were selected. The pack is invalid once it changes."""
    progress: float = 0.0
    is_done: bool = False
    error_message: str = ""
    missing_clips: dict[str, str] = field(default_factory=dict)


class PackQueue:
    """A context manager. Packs are kept in the run directory, where an erasure by any process deletes them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._directory = workspace, workspace.directory / PACKS_DIRECTORY
        self._jobs, self._lock, self._exit_stack = dict[str, PackJob](), threading.Lock(), ExitStack()
        self._executor = ThreadPoolExecutor(1, "reidkit-pack")

    def __enter__(self) -> "PackQueue":
        if not os.access(self._workspace.directory, os.W_OK):
            self._directory = Path(self._exit_stack.enter_context(tempfile.TemporaryDirectory()), PACKS_DIRECTORY)
        shutil.rmtree(self._directory, ignore_errors=True)  # a killed app may have left some
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs.clear()
        self._executor.shutdown(cancel_futures=True)
        shutil.rmtree(self._directory, ignore_errors=True)
        self._exit_stack.close()

    def start(self, person: str | None, identity: int | None, track_filter: TrackFilter, blur_others: bool) -> PackJob:
        if (person is None) == (identity is None):
            raise UsageError("give either 'person' or 'identity'")
        with self._workspace.open_reader() as store:
            member_ids = set(require_identity(store, identity) if identity else ())
            title, sightings = select_pack_sightings(store, person, identity)
            rejected_ids = member_ids - {sighting.id for sighting in sightings}
            if track_filter != TrackFilter():
                selected_ids = set(store.sightings.list_ids(track_filter))
                sightings = [sighting for sighting in sightings if sighting.id in selected_ids]
                rejected_ids &= selected_ids
            erasure_count = store.decisions.count_erasures()
        if not sightings:
            raise UsageError(f"no sighting of {title} passes the filter")
        job_id = secrets.token_hex(8)
        job = PackJob(job_id, title, self._directory / f"{job_id}.zip", sightings, len(rejected_ids), erasure_count)
        with self._lock:
            self._jobs[job_id] = job
            for old_id in list(self._jobs)[:-MAX_PACKS]:
                self._jobs.pop(old_id).path.unlink(missing_ok=True)
        self._executor.submit(self._write_pack, job, blur_others)
        return job

    def get(self, job_id: str) -> PackJob:
        job = self._jobs.get(job_id)
        if job and not self._is_valid(job):
            with self._lock:
                self._jobs.pop(job_id, None)
            job.path.unlink(missing_ok=True)
        elif job:
            return job
        raise NotFoundError("that pack is no longer available; make it again")

    def _is_valid(self, job: PackJob) -> bool:
        is_deleted = job.is_done and not job.error_message and not job.path.exists()
        with self._workspace.open_reader() as store:
            return job.id in self._jobs and not is_deleted and store.decisions.count_erasures() == job.erasure_count

    def _write_pack(self, job: PackJob, blur_others: bool) -> None:
        def report_progress(progress: float) -> None:
            job.progress = progress
            self.get(job.id)  # raises if the job has been evicted or invalidated

        try:
            report_progress(0)
            detector = self._workspace.get_detector() if blur_others else None
            with Store(self._workspace.directory) as store:
                pack = write_pack(store, job.title, job.sightings, job.path, detector, report_progress)
            job.missing_clips = pack.missing
            if not self._is_valid(job):
                job.path.unlink(missing_ok=True)
        except ReidkitError as error:
            job.error_message = self._workspace.redact_paths(str(error))
        except Exception as error:
            log.debug("a pack failed", exc_info=True)
            job.error_message = f"the pack could not be written ({type(error).__name__})"
        finally:
            job.is_done = True
