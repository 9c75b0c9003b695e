"""What a worker process needs to open the same models as its parent."""

from dataclasses import dataclass, field

from reidkit.cpu import get_cpu_count
from reidkit.errors import ReidkitError, UsageError
from reidkit.runtime import nvidia
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.server.protocol import ModelPaths, ServerConfig

MAX_WORKERS = 1024


def check_worker_count(worker_count: int | None) -> None:
    if worker_count is not None and not 1 <= worker_count <= MAX_WORKERS:
        raise UsageError(f"the number of workers must be between 1 and {MAX_WORKERS}, got {worker_count}")


@dataclass(frozen=True)
class WorkerConfig:
    paths: ModelPaths
    fingerprints: tuple[str, str]
    threads: int
    server: ServerConfig | None
    device: str = "cpu"
    """Where the worker runs the models if there is no server."""
    environment: dict[str, str] = field(default_factory=dict)

    def open_models(self) -> Models:
        if self.server:
            models = Models.connect(self.server, self.threads)
        else:
            models = Models.open_in_process(self.paths, self.device, self.threads)
        if models.fingerprints != self.fingerprints:
            raise ReidkitError("a worker found other models than this run uses; every machine needs the same files")
        return models


def create_worker_configs(models: Models, worker_count: int, threads: int | None = None) -> list[WorkerConfig]:
    """Workers are dealt out to the GPUs in turn. By default, the cores are divided among them."""
    gpu_ids = nvidia.list_gpu_ids() if models.on_gpu else []
    environments = [{"CUDA_VISIBLE_DEVICES": gpu_id} for gpu_id in gpu_ids] or [{}]
    return [
        WorkerConfig(
            models.paths,
            models.fingerprints,
            threads or max(get_cpu_count() // worker_count, 1),
            models.client.config if models.client else None,
            models.requested_device if models.on_gpu else "cpu",
            environments[index % len(environments)],
        )
        for index in range(worker_count)
    ]
