"""Workers on a Ray cluster. Every node needs reidkit, and the videos under the same paths."""

import logging
import math
import os
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import cv2
import ray

from reidkit.errors import ReidkitError, UsageError
from reidkit.ingest.jobs import Job, ProgressCallback
from reidkit.runtime.child_process import WorkerLostError
from reidkit.runtime.pipeline_models import Models, create_server_config
from reidkit.runtime.worker_config import WorkerConfig

RESOURCE_STEPS = 10_000
"""Ray counts resources in these fractions of a unit."""
_models_by_run: dict[tuple[str, str | None], Models] = {}  # In a Ray worker: the models of its current run and GPU.


class Cluster:
    """Each task takes one core and that core's fraction of a GPU. The tasks of one GPU share an inference server."""

    def __init__(self, models: Models, device: str) -> None:
        resources = ray.cluster_resources()
        if device not in ("auto", "cpu") and not resources.get("GPU"):
            raise ReidkitError(f"--device {device}: the Ray cluster has no GPU")
        gpu_fraction = compute_gpu_fraction([node["Resources"] for node in ray.nodes()]) if device != "cpu" else 0
        server = create_server_config(models.paths, device, bool(gpu_fraction))
        self._config = WorkerConfig(models.paths, models.fingerprints, 1, server, device if gpu_fraction else "cpu")
        # The executor retries, so Ray does not.
        self._task = ray.remote(num_cpus=1, num_gpus=gpu_fraction, max_calls=0, max_retries=0)(_run_job)
        self._run_id = uuid.uuid4().hex

    def get_capacity(self) -> int:
        """Enough jobs to fill every core and to trigger an autoscaler, without results accumulating."""
        return int(2 * ray.cluster_resources().get("CPU", 0)) + 8

    def __call__(self, job: Job, progress: ProgressCallback) -> Any:
        future = self._task.remote(self._run_id, self._config, job)
        try:
            while True:
                with suppress(ray.exceptions.GetTimeoutError):
                    result, frame_count, output = ray.get(future, timeout=0.5)
                    break
                progress(0, 0)  # Raises if the run has been cancelled.
        except ray.exceptions.RayTaskError as error:
            raise ReidkitError(f"a Ray worker could not do its work: {error.cause}") from None
        except ray.exceptions.RayError:
            raise WorkerLostError from None
        if job.output_path:
            job.output_path.write_bytes(output)
        progress(0, frame_count)
        return result


def compute_gpu_fraction(node_resources: list[dict[str, float]]) -> float:
    """The fraction of a GPU with which tasks can use every core of every node that has a GPU, or 0 without GPUs."""
    cores_per_gpu = [math.ceil(node.get("CPU", 0) / node["GPU"]) for node in node_resources if node.get("GPU")]
    return RESOURCE_STEPS // max(*cores_per_gpu, 1) / RESOURCE_STEPS if cores_per_gpu else 0


@contextmanager
def connect_cluster(address: str, models: Models, device: str) -> Iterator[Cluster]:
    """A connection that the caller has already made is used, and left open."""
    owns_connection = not ray.is_initialized()
    try:
        if owns_connection:
            try:
                if address != "auto":
                    _check_connection(address)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError, RuntimeError) as error:
                raise ReidkitError(f"cannot reach a Ray cluster at {address}: {str(error).splitlines()[0]}") from None
        yield Cluster(models, device)
    finally:
        if owns_connection:
            ray.shutdown()


def _check_connection(address: str) -> None:
    """Ray itself would retry for minutes."""
    url = urlsplit("//" + address.removeprefix("ray://"))
    if not url.hostname or not url.port:
        raise UsageError("--ray takes HOST:PORT, ray://HOST:PORT or auto")
    socket.create_connection((url.hostname, url.port), timeout=10).close()


def _run_job(run_id: str, config: WorkerConfig, job: Job) -> tuple[Any, int, bytes]:
    if (key := (run_id, os.environ.get("CUDA_VISIBLE_DEVICES"))) not in _models_by_run:
        cv2.setNumThreads(0)  # Ray itself limits the other libraries to the task's one core.
        _models_by_run.clear()
        _models_by_run[key] = config.open_models()
    frame_counts: list[int] = []
    with tempfile.TemporaryDirectory(prefix="reidkit-") as directory:
        (output_path := Path(directory, "output")).touch()
        local_job = replace(job, output_path=output_path)
        result = local_job.run(_models_by_run[key], lambda byte_count, frame_count: frame_counts.append(frame_count))
        return result, sum(frame_counts), output_path.read_bytes()
