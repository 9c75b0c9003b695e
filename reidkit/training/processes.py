"""The training device and process group: one process, or several under torchrun."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from reidkit.errors import ReidkitError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        """Whether this is the process that writes files."""
        return self.rank == 0

    def broadcast_value(self, value: float) -> float:
        """Return the leader's `value`. Blocks until every process has called it."""
        if self.size == 1:
            return value
        tensor = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(tensor, 0)
        return tensor.item()

    def wait_for_all(self) -> None:
        if self.size > 1:
            distributed.barrier()


def keep_freed_memory() -> None:
    """Stop glibc from unmapping large tensors, which would cause page faults in every step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(M_MMAP_MAX, 0)


@contextmanager
def join_process_group(device: str) -> Iterator[ProcessGroup]:
    use_cuda = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not use_cuda:
        raise ReidkitError("PyTorch finds no CUDA device")
    torch_device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if use_cuda else torch.device("cpu")
    if use_cuda:
        torch.cuda.set_device(torch_device)
    else:
        keep_freed_memory()
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(torch_device)
        return
    # The timeout covers the leader's validation, which can be slow.
    distributed.init_process_group("nccl" if use_cuda else "gloo", timeout=timedelta(hours=2))
    try:
        yield ProcessGroup(torch_device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
