"""torch.compile without the wait: subprocesses fill the compiler's disk cache while the teacher trains."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Iterable
from contextlib import suppress

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from tools.distillation.archive import HEIGHT, WIDTH
from tools.distillation.devices import (
    INFERENCE_BATCH_SIZE,
    FeatureFunction,
    capture_cuda_graph,
    compute_features,
    select_device,
)
from tools.distillation.models import STUDENT_CONFIGS, ModelPaths, load_embedder
from tools.distillation.siglip import SiglipTower
from tools.distillation.student import run_training_pass

log = logging.getLogger(__name__)

MODEL_NAMES = ("siglip", "intel", *STUDENT_CONFIGS)
MIN_OUTPUT_COSINE = 0.99


class BackgroundCompiler:
    """Starts one subprocess per name in `model_names`. `close` ends those that still run."""

    def __init__(self, model_names: Iterable[str], paths: ModelPaths) -> None:
        context = multiprocessing.get_context("spawn")
        self._processes = {name: context.Process(target=compile_and_verify, args=(name, paths)) for name in model_names}
        for process in self._processes.values():
            process.start()

    def compile_if_cached(self, model_name: str, function: FeatureFunction) -> FeatureFunction:
        """Return `function` compiled if its subprocess has succeeded, and otherwise unchanged."""
        exit_code = self._stop_process(model_name) if model_name in self._processes else None
        log.info(
            "%s runs %s (compiler exit code %s)", model_name, "compiled" if exit_code == 0 else "eagerly", exit_code
        )
        return torch.compile(function, dynamic=False) if exit_code == 0 else function

    def close(self) -> None:
        for model_name in list(self._processes):
            self._stop_process(model_name)

    def _stop_process(self, model_name: str) -> int | None:
        process = self._processes.pop(model_name)
        if process.pid and process.is_alive():
            with suppress(ProcessLookupError):  # the subprocess may not have created its group yet
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
        process.join()
        return process.exitcode


def compile_and_verify(model_name: str, paths: ModelPaths) -> None:
    """Compile one network as training calls it. Raise if its output differs from that of eager execution."""
    os.setpgrp()  # lets the parent end the compiler's workers with this process
    device = select_device()
    config = STUDENT_CONFIGS.get(model_name)
    batch_size = config.batch_size if config else INFERENCE_BATCH_SIZE
    blocks = torch.randint(256, (batch_size, HEIGHT // 16, WIDTH // 16, 3), dtype=torch.uint8, device=device)
    images = blocks.repeat_interleave(16, 1).repeat_interleave(16, 2)
    if not config:
        network = SiglipTower(paths.siglip) if model_name == "siglip" else load_embedder("intel", paths)
        network.to(device).eval().requires_grad_(False)
        function = network.forward if isinstance(network, SiglipTower) else network.compute_features
        verify_outputs(
            compute_features(torch.compile(function, dynamic=False), images), compute_features(function, images)
        )
        return

    student = load_embedder(model_name, paths).to(device).train()
    compiled, inputs = torch.compile(student.compute_features, dynamic=False), images.float()
    target = torch.randn(batch_size, student.dimensions, device=device)

    def compute_gradients(forward: FeatureFunction) -> tuple[Tensor, Tensor]:
        features = run_training_pass(forward, inputs)
        gradients = torch.autograd.grad((features * target).sum(), list(student.parameters()))
        return features.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    features, gradient = compute_gradients(compiled)
    expected_features, expected_gradient = compute_gradients(student.compute_features)
    verify_outputs(features, expected_features, 0.9)
    verify_outputs(gradient, expected_gradient, 0.3)  # bfloat16 rounding alone lowers this to about 0.65
    if device.type == "cuda":

        def run_step() -> None:
            compute_gradients(compiled)

        if capture_cuda_graph(run_step) is run_step:
            raise RuntimeError(f"the compiled network {model_name} cannot be captured in a CUDA graph")


def verify_outputs(actual: Tensor, expected: Tensor, min_cosine: float = MIN_OUTPUT_COSINE) -> None:
    cosine = cosine_similarity(actual.flatten(), expected.flatten(), 0).item()
    if not cosine >= min_cosine:
        raise FloatingPointError(f"the cosine of compiled and eager outputs must be >= {min_cosine}, got {cosine}")
