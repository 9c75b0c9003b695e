"""Running jobs on local workers or a cluster, under one retry rule and one progress bar."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

from reidkit.cpu import get_cpu_count
from reidkit.ingest.jobs import Job, JobFailure, ProgressCallback
from reidkit.ingest.process import WorkerProcess
from reidkit.progress import Progress
from reidkit.runtime.child_process import MAX_ATTEMPTS, WorkerLostError
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.worker_config import MAX_WORKERS, create_worker_configs

log = logging.getLogger(__name__)

J = TypeVar("J", bound=Job)
Worker = Callable[[Job, ProgressCallback], Any]


class WorkerPool(Protocol):
    def get_capacity(self) -> int:
        """How many jobs to submit at once."""

    def __call__(self, job: Job, progress: ProgressCallback) -> Any:
        """Run a job. Thread-safe."""


class _Cancelled(BaseException):
    """Unwinds a job whose result is no longer needed."""


@dataclass
class Executor:
    models: Models
    worker_count: int | None = None
    cluster: WorkerPool | None = None

    def run(self, label: str, jobs: Iterable[J], total_size: int, on_done: Callable[[J, Any], None]) -> None:
        """Call `on_done` in this thread with each job and its result or `JobFailure`.

        `jobs` should be in descending order of size, or the last would leave the other cores idle.
        """
        pending = iter(jobs)
        if (first_job := next(pending, None)) is None:
            return
        log.info("%s on %s", label, "the cluster" if self.cluster else self.models.devices)
        with Progress(label, total_size / 1e6, "MB") as bar, self._open_pool(total_size / (first_job.size + 1)) as pool:
            meter, threads = _ProgressMeter(bar), ThreadPoolExecutor(2 * MAX_WORKERS, "job")
            running: dict[Future[Any], J] = {}

            def collect_results() -> None:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    on_done(running.pop(future), future.result())

            try:
                for job in chain([first_job], pending):
                    running[threads.submit(_run_with_retries, pool, job, meter)] = job
                    while len(running) >= pool.get_capacity():
                        collect_results()
                while running:
                    collect_results()
            finally:
                meter.is_cancelled = True
                threads.shutdown(cancel_futures=True)

    @contextmanager
    def _open_pool(self, parallelism: float) -> Iterator[WorkerPool]:
        """`parallelism` is the total size over the largest job's. More workers would only slow that job."""
        if self.cluster:
            yield self.cluster
            return
        worker_count = (self.worker_count or min(get_cpu_count(), round(parallelism))) if parallelism > 1 else 1
        if worker_count == 1:
            yield _LocalPool([lambda job, progress: job.run(self.models, progress)])
            return
        with ExitStack() as stack:
            configs = create_worker_configs(self.models, worker_count)
            yield _LocalPool([stack.enter_context(closing(WorkerProcess(config))) for config in configs])


class _LocalPool:
    def __init__(self, workers: list[Worker]) -> None:
        self._worker_count, self._idle_workers = len(workers), SimpleQueue[Worker]()
        for worker in workers:
            self._idle_workers.put(worker)

    def get_capacity(self) -> int:
        """With one job queued, no worker is idle while the last result is stored."""
        return self._worker_count + 1

    def __call__(self, job: Job, progress: ProgressCallback) -> Any:
        worker = self._idle_workers.get()
        try:
            progress(0, 0)  # Raises if the run has been cancelled.
            return worker(job, progress)
        finally:
            self._idle_workers.put(worker)


class _ProgressMeter:
    """Progress by bytes, which are known for every file before any is opened."""

    def __init__(self, bar: Progress) -> None:
        self._bar, self._lock, self._start_time, self._frame_count = bar, threading.Lock(), time.monotonic(), 0
        self.is_cancelled = False

    def advance(self, byte_count: int, frame_count: int) -> None:
        if self.is_cancelled:
            raise _Cancelled
        with self._lock:
            self._frame_count += frame_count
            rate = self._frame_count / (time.monotonic() - self._start_time + 1e-3)
            self._bar.advance(byte_count / 1e6, f"{rate:,.0f} frames/s")


def _run_with_retries(pool: WorkerPool, job: Job, meter: _ProgressMeter) -> Any:
    remaining_bytes = job.size

    def report_progress(byte_count: int, frame_count: int) -> None:
        nonlocal remaining_bytes
        meter.advance(min(byte_count, remaining_bytes), frame_count)
        remaining_bytes -= min(byte_count, remaining_bytes)

    for _ in range(MAX_ATTEMPTS):
        try:
            result = pool(job, report_progress)
            break
        except WorkerLostError:
            result = JobFailure(f"the process reading it died {MAX_ATTEMPTS} times; it may have run out of memory")
    report_progress(remaining_bytes, 0)
    return result
