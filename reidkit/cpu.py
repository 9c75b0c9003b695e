"""The number and the instruction sets of this machine's cores."""

import math
import os
from contextlib import suppress
from pathlib import Path


def get_cpu_count() -> int:
    """The cores that this process may use. A container sees all of its host's, whatever its quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def has_bf16_dot_product() -> bool:
    """Whether the processor has BF16 dot products. Others emulate them, more slowly than they compute FP32."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as cpu_info:
        return "avx512_bf16" in cpu_info.read(8192).split()
    return False


SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")
"""Tracking and naming work on small matrices and images, where more threads only take cores from the networks.

These variables are set for reidkit's own processes, before the libraries load. A library call changes no such setting.
"""
