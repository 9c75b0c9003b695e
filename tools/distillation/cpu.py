"""Distil the large embedder without a GPU: Intel's retail-0277 is the only teacher, and every crop is real.

    python -m tools.distillation.cpu crops.npz --intel runs/intel --out runs/distilled --seconds 3600

The student is written to the subdirectory `large`. The teacher's vectors are cached in --out, and take extra time.
"""

import argparse
import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import normalize

from reidkit.files import ASSETS, write_atomically
from reidkit.networks.embedder import EmbedderNetwork
from reidkit.networks.saved import save_network
from tools.distillation.archive import read_archive
from tools.distillation.averaging import copy_weights, select_interpolation
from tools.distillation.cards import make_student_card
from tools.distillation.data import TrainingData
from tools.distillation.devices import compute_features
from tools.distillation.evaluation import ALL_VIEWS, Evaluator
from tools.distillation.models import ModelPaths, load_embedder
from tools.distillation.student import StudentConfig, StudentTrainer, center_neck
from tools.distillation.teacher import Targets

CONFIG = StudentConfig(batch_size=32, learning_rate=1e-3, weight_decay=0.0, fractions=(1.0, 0.8))
NECK_SAMPLE_SIZE = 256
FROZEN_PREFIXES = ("backbone.model.stem.", *(f"backbone.model.stages.{index}." for index in range(3)))
"""The layers at the highest resolution, which would take most of the backward pass."""


class RealCropTrainer(StudentTrainer):
    """A quarter of each batch is labelled identities, and the rest other real crops."""

    def sample_batch(self) -> tuple[Tensor, Tensor, Tensor]:
        labeled_rows = self.data.sample_identity_rows(self.config.batch_size // 4)
        rows = torch.cat([labeled_rows, self.data.sample_rows(self.config.batch_size - len(labeled_rows))])
        return self.data.crops[rows], self.targets.real_vectors[rows], self.data.labels[labeled_rows]


def compute_targets(teacher: EmbedderNetwork, crops: Tensor, cache_path: Path) -> Targets:
    if not cache_path.exists():
        with write_atomically(cache_path) as temporary_path:
            save_file({"features": compute_features(teacher.compute_features, crops)}, temporary_path)
    features = load_file(cache_path)["features"]
    if len(features) != len(crops):
        raise ValueError(f"{cache_path} has {len(features)} vectors, but the archive has {len(crops)} crops")
    return Targets(normalize(features - features.mean(0)), crops[:0], features[:0])


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive", type=Path, help="written by tools.distillation.pack")
    parser.add_argument("--intel", type=Path, required=True, help="written by tools.distillation.intel")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=3600, help="wall-clock time of the training")
    args = parser.parse_args(argv)
    torch.manual_seed(0)
    records, device = read_archive(args.archive), torch.device("cpu")
    data, evaluator = TrainingData(records, device, use_masks=False), Evaluator(records, device)
    paths = ModelPaths(Path(), args.intel, ASSETS / "embedder")
    targets = compute_targets(load_embedder("intel", paths), data.crops, args.out / "teacher.safetensors")

    network = load_embedder("large", paths)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(not name.startswith(FROZEN_PREFIXES))
    embed = partial(compute_features, network.compute_features)
    neck_crops = data.crops[data.sample_rows(min(NECK_SAMPLE_SIZE, len(data.crops)))]
    recipe = {"script": "tools.distillation.cpu", "seconds": args.seconds, **asdict(CONFIG)}
    recipe["network"] = network.spec.model_dump()

    def save_checkpoint() -> None:
        save_network(args.out / "large", network, make_student_card("large", recipe, data.dataset_names), half=True)

    def validate_student() -> float:
        return evaluator.compute_validation_map(embed(evaluator.validation.images))

    center_neck(network, compute_features(lambda images: network.head(network.backbone(images)), neck_crops))
    initial_weights = copy_weights(network)
    trainer = RealCropTrainer(network, network.compute_features, CONFIG, data, targets)
    recipe["step_count"] = trainer.train_until(time.monotonic() + args.seconds, False, save_checkpoint)
    save_checkpoint()
    recipe["fraction"] = select_interpolation(network, initial_weights, CONFIG.fractions, validate_student)
    save_checkpoint()
    evaluator.log_scores("large", embed, ALL_VIEWS)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("tools").setLevel(logging.INFO)
    main()
