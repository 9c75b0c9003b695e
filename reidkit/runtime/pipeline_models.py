"""The models of one pipeline, in this process or in an inference server."""

import os
import sys
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from reidkit.runtime import nvidia
from reidkit.runtime.bundled import LARGE_EMBEDDER
from reidkit.runtime.models import (
    Model,
    attach_inspector,
    check_device,
    get_model_settings,
    open_model,
    resolve_model_paths,
)
from reidkit.runtime.runner import Runner
from reidkit.runtime.server.client import RemoteRunner, ServerClient
from reidkit.runtime.server.protocol import DEFAULT_OPENER, ModelPaths, ServerConfig


@dataclass(frozen=True)
class Models:
    """The detector and the embedder of one pipeline. Use as a context manager, since it may own a server."""

    detector: Runner
    embedder: Runner
    paths: ModelPaths
    threads: int
    client: ServerClient | None = field(default=None, repr=False)
    """The connection to the inference server, if the models run in one."""
    requested_device: str = "auto"

    @classmethod
    def open(cls, detector: Model, model: Model, device: str, threads: int, inspector: Model = None) -> "Models":
        """On a GPU the models run in an inference server, which worker processes can share."""
        paths = resolve_model_paths(detector, model, inspector)
        if config := create_server_config(paths, device, _has_gpu(device)):
            models = cls.connect(config, threads)
            if models.on_gpu or config.device == "cpu" or config.opener != DEFAULT_OPENER:
                return models
            models.close()
            device = "cpu"  # The server has logged why auto found no usable GPU back end.
        return cls.open_in_process(paths, device, threads)

    @classmethod
    def open_for_device(cls, detector: Model, device: str, threads: int, inspector: Model = None) -> "Models":
        """With the large bundled embedder if it runs on a GPU, and otherwise with the small one."""
        if _has_gpu(device):
            models = cls.open(detector, LARGE_EMBEDDER, device, threads, inspector)
            if models.embedder.device != "cpu":
                return models
            models.close()
            device = device if models.on_gpu else "cpu"
        return cls.open(detector, None, device, threads, inspector)

    @classmethod
    def open_in_process(cls, paths: ModelPaths, device: str, threads: int) -> "Models":
        """The two models run concurrently, so each gets half of `threads`. On a CPU they also load concurrently."""
        open_runner = partial(open_model, device=device, threads=max(threads // 2, 1))
        with ThreadPoolExecutor(2, "load") as executor:
            map_models: Callable[..., Iterable[Runner]] = map if _has_gpu(device) else executor.map
            detector, embedder = map_models(open_runner, (paths.detector, paths.embedder), ("detector", "embedder"))
        return cls(detector, attach_inspector(embedder, paths.inspector), paths, threads, None, device)

    @classmethod
    def connect(cls, config: ServerConfig, threads: int) -> "Models":
        client = ServerClient(config)
        try:
            return cls(
                RemoteRunner(client, "detector"), RemoteRunner(client, "embedder"), config.paths, threads, client
            )
        except BaseException:
            client.close()
            raise

    def close(self) -> None:
        if self.client:
            self.client.close()

    def __enter__(self) -> "Models":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def fingerprints(self) -> tuple[str, str]:
        return self.detector.fingerprint, self.embedder.fingerprint

    def get_settings(self) -> dict[str, Any]:
        """What a run stores, so that later commands can open the same models."""
        return get_model_settings(self.paths, self.embedder, self.detector)

    @property
    def devices(self) -> str:
        return " and ".join(dict.fromkeys([self.detector.device, self.embedder.device]))

    @property
    def on_gpu(self) -> bool:
        return self.devices != "cpu"

    @property
    def nvdec(self) -> bool:
        """Whether the GPU may decode video too. REIDKIT_NVDEC=0 leaves that to the CPU."""
        is_allowed = os.environ.get("REIDKIT_NVDEC", "").strip().lower() not in ("0", "no", "off", "false")
        # FFmpeg can share a context that this process's own models use only if that context waits by blocking.
        return is_allowed and self.on_gpu and (bool(self.client) or nvidia.enable_blocking_sync())


def _has_gpu(device: str) -> bool:
    return check_device(device) != "cpu" and bool(nvidia.find_gpu())


def create_server_config(paths: ModelPaths, device: str, has_gpu: bool) -> ServerConfig | None:
    """None where no server is used. REIDKIT_INFERENCE_SERVER, `cpu` or an opener, forces one for tests."""
    forced = os.environ.get("REIDKIT_INFERENCE_SERVER", "")
    if sys.platform != "linux" or not (forced or has_gpu):
        return None
    config = ServerConfig(uuid.uuid4().hex, paths, device, forced or DEFAULT_OPENER)
    return replace(config, device="cpu", opener=DEFAULT_OPENER) if forced == "cpu" else config
