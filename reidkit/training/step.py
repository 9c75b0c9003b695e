"""One step of gradient descent: mixed precision, gradients shared between processes, and CUDA graph replay."""

import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from reidkit.cpu import has_bf16_dot_product
from reidkit.training.depthwise import FastDepthwise
from reidkit.training.processes import ProcessGroup
from reidkit.training.recipe import Optimizer, Recipe
from reidkit.training.task import Task

WARMUP_FRACTION = 0.05  # of a cosine schedule
STEPS_BEFORE_CAPTURE = 3


def compute_learning_rate(settings: Optimizer, step: int, epoch: float, progress: float) -> float:
    if settings.schedule == "inverse":  # CAN, section IV-B
        return settings.learning_rate * (1 + 1e-4 * step) ** -0.75
    if settings.schedule == "step":  # PPR, section 4.1
        return settings.learning_rate * 0.1 ** (epoch // settings.step_epochs)
    return settings.learning_rate * min(0.02 + progress / WARMUP_FRACTION, 1) * (1 + math.cos(math.pi * progress)) / 2


def make_optimizer(task: Task, settings: Optimizer) -> torch.optim.Optimizer:
    trainable = [parameter for parameter in task.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in trainable if parameter.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [parameter for parameter in trainable if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.name == "sgd":
        return torch.optim.SGD(groups, settings.learning_rate, momentum=0.9)
    return torch.optim.AdamW(groups, settings.learning_rate, fused=True)


class StepRunner:
    """With small networks, Python limits a GPU's speed. On one GPU the passes are therefore replayed as a graph."""

    def __init__(self, task: Task, recipe: Recipe, process_group: ProcessGroup) -> None:
        self.device, self.max_gradient_norm = process_group.device, recipe.optimizer.clip
        self.is_cuda = process_group.device.type == "cuda"
        self.optimizer = make_optimizer(task, recipe.optimizer)
        self.parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.module = nn.parallel.DistributedDataParallel(task) if process_group.size > 1 else task
        needs_loss_scaling = self.is_cuda and not torch.cuda.is_bf16_supported(including_emulation=False)
        self.use_autocast = self.is_cuda or has_bf16_dot_product()
        self.autocast_dtype = torch.float16 if needs_loss_scaling else torch.bfloat16
        self.scaler = torch.amp.GradScaler(enabled=needs_loss_scaling)
        use_cuda_graph = recipe.cuda_graph and self.is_cuda and process_group.size == 1 and not needs_loss_scaling
        self.stream = torch.cuda.Stream() if use_cuda_graph else None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.call_count = 0

    def __call__(self, batch: list[Tensor], learning_rate: float) -> dict[str, Tensor]:
        batch = [tensor.to(self.device, non_blocking=True) for tensor in batch]
        losses = self._replay_graph(batch, self.stream) if self.stream is not None else self._compute_gradients(batch)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return losses

    def _compute_gradients(self, batch: list[Tensor]) -> dict[str, Tensor]:
        self.optimizer.zero_grad()
        autocast = torch.autocast(
            self.device.type, self.autocast_dtype, enabled=self.use_autocast, cache_enabled=not self.is_cuda
        )
        with autocast, nullcontext() if self.is_cuda else FastDepthwise():
            losses = self.module(*batch)
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        if self.max_gradient_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.parameters, self.max_gradient_norm)
        return {name: loss.detach() for name, loss in losses.items()}

    def _replay_graph(self, batch: list[Tensor], stream: torch.cuda.Stream) -> dict[str, Tensor]:
        self.call_count += 1
        if self.call_count <= STEPS_BEFORE_CAPTURE:  # warm-up steps must run on a side stream
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                losses = self._compute_gradients(batch)
            torch.cuda.synchronize()
            return losses
        if self.graph is None:
            self.graph, self.inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in batch]
            self.optimizer.zero_grad()
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.losses = self._compute_gradients(self.inputs)
        for static_input, tensor in zip(self.inputs, batch, strict=True):
            static_input.copy_(tensor)
        self.graph.replay()
        return self.losses
