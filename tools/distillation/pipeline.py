"""The phases of a distillation run, and their deadlines."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from reidkit.files import write_atomically
from reidkit.networks.saved import save_network
from tools.distillation.archive import Record
from tools.distillation.averaging import copy_weights, select_interpolation
from tools.distillation.cards import make_student_card
from tools.distillation.compilation import BackgroundCompiler
from tools.distillation.data import TrainingData
from tools.distillation.devices import compute_features
from tools.distillation.evaluation import ALL_VIEWS, Evaluator
from tools.distillation.models import STUDENT_CONFIGS, ModelPaths, load_embedder
from tools.distillation.siglip import SiglipTower, fine_tune_tower
from tools.distillation.student import StudentTrainer, fit_head
from tools.distillation.teacher import JointTeacher, Targets

log = logging.getLogger(__name__)

PHASE_ENDS = {"siglip": 0.155, "targets": 0.31, "large": 0.49, "small": 0.993}
"""Fractions of the run's duration."""
SIGLIP_BATCH_SIZE = 256
SIGLIP_FRACTIONS = (1.0, 0.85, 0.7, 0.55)


@dataclass(frozen=True)
class RunOptions:
    output_directory: Path
    start_time: float
    """In time.monotonic() seconds."""
    duration_s: float
    synthetic_count: int
    batch_size: int | None
    siglip_checkpoint: Path | None
    use_cuda_graph: bool

    def get_deadline(self, phase: str) -> float:
        return self.start_time + PHASE_ENDS[phase] * self.duration_s


class DistillationRun:
    def __init__(
        self,
        records: Sequence[Record],
        paths: ModelPaths,
        options: RunOptions,
        compiler: BackgroundCompiler,
        device: torch.device,
    ) -> None:
        self.paths, self.options, self.compiler, self.device = paths, options, compiler, device
        self.data, self.evaluator = TrainingData(records, device), Evaluator(records, device)
        self.recipe: dict[str, object] = {"script": "tools.distillation", "seconds": options.duration_s}
        counts = len(self.data.crops), len(self.data.labels), len(self.data.class_sizes)
        log.info("%d real crops on %s, of which %d show %d labelled identities", counts[0], device, *counts[1:])

    def run_phases(self) -> None:
        targets = self.compute_targets(self.prepare_siglip())
        for name in STUDENT_CONFIGS:
            torch.cuda.empty_cache()
            self.train_student(name, targets)
        log.info("Finished")

    def prepare_siglip(self) -> SiglipTower:
        tower, checkpoint = SiglipTower(self.paths.siglip).to(self.device).eval(), self.options.siglip_checkpoint
        if checkpoint and checkpoint.exists():
            tower.load_state_dict(load_file(checkpoint))
            return tower.requires_grad_(False)

        def validate_tower() -> float:
            features = compute_features(tower, self.evaluator.validation.images)
            std, mean = torch.std_mean(compute_features(tower, self.data.crops[sample_rows]), 0)
            return self.evaluator.compute_validation_map((features - mean) / std)

        initial_weights, sample_rows = copy_weights(tower), self.data.sample_rows(min(len(self.data.crops), 2048))
        batch_size = self.options.batch_size or SIGLIP_BATCH_SIZE
        fine_tune_tower(tower, self.data, batch_size, self.options.get_deadline("siglip"))
        self.recipe["siglip_fraction"] = select_interpolation(tower, initial_weights, SIGLIP_FRACTIONS, validate_tower)
        if checkpoint:
            with write_atomically(checkpoint) as temporary_path:
                save_file(tower.state_dict(), temporary_path)
        return tower.requires_grad_(False)

    def compute_targets(self, tower: SiglipTower) -> Targets:
        torch.cuda.empty_cache()
        intel = load_embedder("intel", self.paths).to(self.device).requires_grad_(False)
        functions = {"siglip": tower.forward, "intel": intel.compute_features}
        branches = {name: self.compiler.compile_if_cached(name, function) for name, function in functions.items()}
        teacher = JointTeacher(list(branches.values()), self.data, self.evaluator)
        for name, branch in branches.items():
            self.evaluator.log_scores(name, partial(compute_features, branch))
        self.evaluator.log_scores("teacher", teacher.embed_crops)
        torch.cuda.empty_cache()
        targets = teacher.compute_targets(self.options.synthetic_count, self.options.get_deadline("targets"))
        self.recipe["siglip_weight"], self.recipe["whitening_strength"] = teacher.setting
        self.recipe["synthetic_count"] = len(targets.synthetic_crops)
        return targets

    def train_student(self, name: str, targets: Targets) -> None:
        config, network = STUDENT_CONFIGS[name], load_embedder(name, self.paths).to(self.device)
        config = replace(config, batch_size=self.options.batch_size or config.batch_size)
        embed, recipe = partial(compute_features, network.compute_features), self.recipe | asdict(config)
        recipe["network"] = network.spec.model_dump()

        def save_checkpoint(views: Sequence[str] = ("color",)) -> None:
            card = make_student_card(name, recipe, self.data.dataset_names)
            save_network(self.options.output_directory / name, network, card, half=True)
            self.evaluator.log_scores(name, embed, views)

        def validate_student() -> float:
            return self.evaluator.compute_validation_map(embed(self.evaluator.validation.images))

        fit_head(network, self.data, targets)
        save_checkpoint()
        initial_weights, forward = (
            copy_weights(network),
            self.compiler.compile_if_cached(name, network.compute_features),
        )
        trainer = StudentTrainer(network, forward, config, self.data, targets)
        deadline = self.options.get_deadline(name)
        recipe["step_count"] = trainer.train_until(deadline, self.options.use_cuda_graph, save_checkpoint)
        recipe["fraction"] = select_interpolation(network, initial_weights, config.fractions, validate_student)
        save_checkpoint(ALL_VIEWS)
