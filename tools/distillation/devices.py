"""Mixed precision, batched inference and CUDA graph capture."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

log = logging.getLogger(__name__)

INFERENCE_BATCH_SIZE = 512
CPU_BATCH_SIZE = 8  # larger batches exceed the cache
WARMUP_STEP_COUNT = 3

FeatureFunction = Callable[[Tensor], Tensor]
"""RGB images (N, H, W, 3) from 0 to 255 -> features (N, D)."""


def select_device() -> torch.device:
    torch.set_float32_matmul_precision("high")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def enable_autocast(device: torch.device) -> torch.autocast:
    """Graph capture requires the weight cache to be disabled."""
    return torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda", cache_enabled=False)


@torch.no_grad()
def compute_features(function: FeatureFunction, crops: Tensor) -> Tensor:
    """Ignores a mask channel. On a GPU all batches have one shape, so that kernels are compiled and tuned once."""
    outputs = []
    for batch in crops.split(INFERENCE_BATCH_SIZE if crops.is_cuda else CPU_BATCH_SIZE):
        images = batch.new_zeros(INFERENCE_BATCH_SIZE if batch.is_cuda else len(batch), *batch.shape[1:3], 3)
        images[: len(batch)] = batch[..., :3]
        with enable_autocast(crops.device):
            outputs.append(function(images)[: len(batch)].float())
    return torch.cat(outputs)


def capture_cuda_graph(run_step: Callable[[], None]) -> Callable[[], None]:
    """Return a function that replays `run_step` as a CUDA graph, or `run_step` itself if capture fails."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(stream):
            for _ in range(WARMUP_STEP_COUNT):
                run_step()
            # A synchronising operation raises here, where unlike during capture it leaves the CUDA state intact.
            torch.cuda.set_sync_debug_mode("error")
            try:
                run_step()
            finally:
                torch.cuda.set_sync_debug_mode("default")
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                run_step()
    except RuntimeError:
        log.exception("CUDA graph capture failed; running eager steps")
        return run_step
    finally:
        torch.cuda.synchronize()
    return graph.replay
