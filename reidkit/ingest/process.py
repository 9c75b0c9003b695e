"""A worker process that runs one job at a time, so that a crash is attributed to one job."""

from typing import Any, NamedTuple

from reidkit.errors import ReidkitError
from reidkit.ingest.jobs import Job, ProgressCallback
from reidkit.runtime.child_process import Channel, ChildProcess, WorkerLostError
from reidkit.runtime.worker_config import WorkerConfig


class _ProgressMessage(NamedTuple):
    byte_count: int
    frame_count: int


class WorkerProcess:
    """The process starts with the first job, and again after it has died."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._process: ChildProcess | None = None

    def __call__(self, job: Job, progress: ProgressCallback) -> Any:
        try:
            if self._process is None:
                self._process = ChildProcess(run_jobs, self._config.environment)
                self._process.send(self._config)
            self._process.send(job)
            while isinstance(reply := self._process.receive(), _ProgressMessage):
                progress(*reply)
        except WorkerLostError:
            self.close()
            raise
        if isinstance(reply, ReidkitError):
            raise reply
        return reply

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None


def run_jobs(channel: Channel) -> None:
    config, models = channel.receive(), None
    while True:
        job = channel.receive()
        try:
            models = models or config.open_models()
            channel.send(job.run(models, lambda *counts: channel.send(_ProgressMessage(*counts))))
        except ReidkitError as error:
            channel.send(error)
