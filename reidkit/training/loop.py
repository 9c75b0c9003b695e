"""The training loop, the same for every network."""

import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from reidkit.cpu import get_cpu_count
from reidkit.errors import ReidkitError
from reidkit.progress import Progress
from reidkit.runtime.card import ModelCard
from reidkit.training import checkpoint
from reidkit.training.directory import LOG_FILE, write_log
from reidkit.training.initialization import interpolate_weights
from reidkit.training.processes import ProcessGroup
from reidkit.training.recipe import Recipe
from reidkit.training.selection import validate_and_save
from reidkit.training.step import StepRunner, compute_learning_rate
from reidkit.training.task import Task

log = logging.getLogger(__name__)

LOG_INTERVAL_STEPS = 50


def is_finished(directory: Path) -> bool:
    return (directory / LOG_FILE).exists() and not (directory / checkpoint.CHECKPOINT_FILE).exists()


def has_trained_weights(directory: Path) -> bool:
    """Whether the stage in `directory` is finished or resumes from a checkpoint, and so needs no initial weights."""
    return (directory / LOG_FILE).exists() or (directory / checkpoint.CHECKPOINT_FILE).exists()


def fit_task(task: Task, recipe: Recipe, card: ModelCard, directory: Path, process_group: ProcessGroup) -> None:
    """Train or resume. `validate_and_save` selects the weights that `directory` holds."""
    task.to(process_group.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    step_runner = StepRunner(task, recipe, process_group)
    state = checkpoint.restore_checkpoint(directory, task, step_runner.optimizer)
    batches_per_epoch = task.batches.batches_per_epoch / process_group.size
    step_count = min(math.ceil(recipe.epochs * batches_per_epoch), recipe.max_steps or 2**62)
    max_duration_s = 60 * (recipe.max_minutes or math.inf)
    resume_note = f", resuming at step {state.step}" if state.step else ""
    log.info("%s: %d steps on %s%s", directory, step_count, process_group.device, resume_note)

    def compute_progress() -> float:
        return min(max(state.step / step_count, state.seconds / max_duration_s), 1)

    recent_losses: list[Tensor] = []
    start_time, last_checkpoint_s = time.monotonic() - state.seconds, state.seconds
    with Progress("training", step_count, "steps", state.step, show=process_group.is_leader) as progress:
        note = ""
        for index, batch in _iterate_batches(task, recipe, process_group, range(state.step, step_count)):
            _set_seed(recipe.seed * 2**24 + index, process_group)
            rate = compute_learning_rate(
                recipe.optimizer, state.step, state.step / batches_per_epoch, compute_progress()
            )
            losses = step_runner(task.complete_batch(index, batch), rate)
            recent_losses.append(torch.stack(list(losses.values())))
            state.step, state.seconds = state.step + 1, process_group.broadcast_value(time.monotonic() - start_time)
            completed_fraction = compute_progress()
            should_validate = int(completed_fraction * recipe.validations) > state.validations
            should_save = completed_fraction < 1 and (
                should_validate or state.seconds - last_checkpoint_s >= recipe.checkpoint_seconds
            )
            if should_validate or should_save or state.step % LOG_INTERVAL_STEPS == 0:
                mean_losses = dict(zip(losses, torch.stack(recent_losses).mean(0).tolist(), strict=True))
                if not math.isfinite(sum(mean_losses.values())):
                    raise ReidkitError(f"the loss is not finite by step {state.step}; lower optimizer.learning_rate")
                position = {
                    "step": state.step,
                    "epoch": state.step / batches_per_epoch,
                    "seconds": state.seconds,
                    "rate": rate,
                }
                state.log.append(position | {f"loss/{name}": value for name, value in mean_losses.items()})
                recent_losses, note = [], f"loss {sum(mean_losses.values()):.3f}"
            if should_validate:
                state.validations = int(completed_fraction * recipe.validations)
                if process_group.is_leader:
                    with interpolate_weights(task.network, recipe):
                        validate_and_save(task, recipe, card, directory, state)
                    task.train()
            if should_save:
                last_checkpoint_s = state.seconds
                if process_group.is_leader:
                    checkpoint.save_checkpoint(directory, task, step_runner.optimizer, state)
                    write_log(directory, state.log)
            progress.total = state.step / completed_fraction
            progress.advance(note=note)
            if completed_fraction == 1:
                break
    if process_group.is_leader:
        write_log(directory, state.log)
        (directory / checkpoint.CHECKPOINT_FILE).unlink(missing_ok=True)
    process_group.wait_for_all()


def _set_seed(seed: int, process_group: ProcessGroup) -> None:
    """Each step has its own seed, so that a resumed run draws the same numbers as an uninterrupted one."""
    (torch.cuda if process_group.device.type == "cuda" else torch.default_generator).manual_seed(seed)


def _iterate_batches(
    task: Task, recipe: Recipe, process_group: ProcessGroup, step_range: range
) -> Iterator[tuple[int, list[Tensor]]]:
    is_cuda = process_group.device.type == "cuda"
    worker_count = recipe.workers if recipe.workers is not None else min(get_cpu_count() - 1, 8) if is_cuda else 0
    indices = range(
        step_range.start * process_group.size + process_group.rank,
        step_range.stop * process_group.size,
        process_group.size,
    )
    loader: DataLoader = DataLoader(
        task.batches,  # type: ignore[arg-type]
        batch_size=None,
        sampler=indices,
        num_workers=worker_count,
        pin_memory=is_cuda,
    )
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(0 if worker_count else thread_count)  # its thread pool does not survive the fork
    try:
        return zip(indices, iter(loader), strict=True)
    finally:
        cv2.setNumThreads(thread_count)
