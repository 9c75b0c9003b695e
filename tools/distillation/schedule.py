"""Schedules that follow the wall clock, so that a run ends on time on any device."""

import time
from collections.abc import Iterator


def iterate_progress(deadline: float) -> Iterator[float]:
    """Yield the elapsed fraction of the time until `deadline`, in time.monotonic() seconds; at least once."""
    start_time = time.monotonic()
    yield 0.0
    while (now := time.monotonic()) < deadline:
        yield (now - start_time) / (deadline - start_time)


def compute_rate_factor(step_index: int, progress: float, warmup_step_count: int) -> float:
    """Linear warm-up over `warmup_step_count` steps, and linear decay to 0 at a `progress` of 1."""
    return min((step_index + 1) / warmup_step_count, 1) * (1 - progress)
