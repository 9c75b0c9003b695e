"""Running an embedder recipe: softmax pre-training, PPR's baseline and mining, and the final stage.

Each stage has its own training directory, so that it can be resumed, evaluated and exported.
"""

import csv
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from reidkit.datasets.layouts import open_dataset
from reidkit.errors import UsageError
from reidkit.files import write_atomically
from reidkit.networks.embedder import EmbedderNetwork
from reidkit.networks.saved import load_network
from reidkit.runtime.card import ModelCard
from reidkit.runtime.runner import Runner
from reidkit.training import pseudo
from reidkit.training.crop_loading import list_pool_files, load_crops
from reidkit.training.directory import claim_directory, compute_data_fingerprint
from reidkit.training.embedding import EmbedderTask, TrainingCrops, run_resized
from reidkit.training.glimpses import draw_glimpses
from reidkit.training.initialization import create_initial_network, inherit_network_spec, make_card
from reidkit.training.loop import fit_task, has_trained_weights, is_finished
from reidkit.training.processes import ProcessGroup
from reidkit.training.recipe import EmbedderRecipe, Loss, Pretrain
from reidkit.training.task import run_inference

log = logging.getLogger(__name__)

OpenModel = Callable[[Path], Runner]
GLIMPSE_ROW_COUNT = 8


def train_embedder(
    name: str,
    recipe: EmbedderRecipe,
    data: Sequence[Path],
    unlabeled: Sequence[Path],
    output_directory: Path,
    process_group: ProcessGroup,
    open_model: OpenModel,
) -> None:
    recipe, parent_cards = inherit_network_spec(recipe)
    _check_recipe(recipe, unlabeled)
    datasets = [open_dataset(path, recipe.split) for path in data]
    pretraining_datasets = [open_dataset(recipe.pretrain.data)] if recipe.pretrain and recipe.pretrain.data else []
    teacher = open_model(recipe.teacher.model) if recipe.teacher and recipe.teacher.model else None
    all_datasets = datasets + pretraining_datasets
    names = [dataset.name for dataset in all_datasets]
    names += [f"{directory.resolve().name} (unlabelled)" for directory in unlabeled]
    terms = [f"{dataset.name} ({dataset.credit}): {dataset.terms}" for dataset in all_datasets]
    card = make_card(name, recipe, names, terms, parent_cards + ([teacher.card] if teacher else []))
    files = [(sample.path, sample.person) for dataset in all_datasets for sample in dataset.train]
    files += [(path, "") for path in list_pool_files(unlabeled)]
    identity = recipe.get_identity() | {"data": compute_data_fingerprint(files)}

    stages = _StageRunner(recipe, card, output_directory, process_group, teacher, open_model)
    stages.load_initial_weights()
    with claim_directory(output_directory, identity, process_group):
        if is_finished(output_directory):
            log.info("%s is already trained", output_directory)
            return
        crops = load_crops(datasets, unlabeled, recipe)
        if recipe.pretrain:
            pretraining_crops = load_crops(pretraining_datasets, [], recipe) if pretraining_datasets else crops
            stages.pretrain(recipe.pretrain, pretraining_crops)
        if recipe.pseudo.count:
            crops = stages.add_pseudo_positives(crops)
        stages.train(crops, output_directory)
        if process_group.is_leader and recipe.network.head == "can" and recipe.network.pooling == "attention":
            images = crops.validation_images if crops.validation_samples else crops.images
            images = images[:: len(images) // GLIMPSE_ROW_COUNT + 1]
            draw_glimpses(output_directory / "glimpses.png", _load_embedder(output_directory), images)


def _check_recipe(recipe: EmbedderRecipe, unlabeled: Sequence[Path]) -> None:
    needs_pool = recipe.pseudo.count and recipe.pseudo.method != "disturb"
    if needs_pool and not unlabeled:
        raise UsageError("this recipe adds images from a pool: give --unlabeled, or --set pseudo.count=0")
    if unlabeled and not needs_pool and not (recipe.teacher and recipe.teacher.made_up):
        log.warning("--unlabeled is not used; --set pseudo.count=1000 switches PPR on")
    if recipe.teacher and not recipe.teacher.model:
        raise UsageError("this recipe learns from a teacher: give --set teacher.model=FILE.onnx, or --set teacher=null")
    if recipe.loss.triplet and recipe.per_person == 1:
        raise UsageError("the triplet loss needs several images of a person in each batch: set per_person")
    if recipe.freeze_backbone and recipe.network.head == "own":
        raise UsageError("with freeze_backbone and the backbone's own head, nothing is left to train")


@dataclass
class _StageRunner:
    recipe: EmbedderRecipe
    card: ModelCard
    output_directory: Path
    process_group: ProcessGroup
    teacher: Runner | None
    open_model: OpenModel
    initial_weights: dict[str, Tensor] | None = None

    def load_initial_weights(self) -> None:
        """Validate the network and load its initial weights, so that no stage needs a download once training runs."""
        recipe, first_directory = self.recipe, self.output_directory
        if self.recipe.pretrain:
            create_initial_network(EmbedderNetwork, self.recipe, use_imagenet=False)
            recipe, first_directory = self._make_pretraining_recipe(self.recipe.pretrain), first_directory / "pretrain"
        # Without pre-training, PPR's baseline and the final stage both start from these weights.
        if not has_trained_weights(first_directory):
            self.initial_weights = create_initial_network(EmbedderNetwork, recipe, use_imagenet=True).state_dict()

    def _create_network(self, recipe: EmbedderRecipe, weights: dict[str, Tensor] | None) -> EmbedderNetwork:
        network = create_initial_network(EmbedderNetwork, recipe, use_imagenet=False)
        if weights:
            network.load_state_dict(weights)
        return network

    def _make_pretraining_recipe(self, settings: Pretrain) -> EmbedderRecipe:
        overrides = {
            "network": self.recipe.network.model_copy(update={"head": "own"}),
            "optimizer": self.recipe.optimizer.model_copy(update={"learning_rate": settings.learning_rate}),
            "epochs": settings.epochs,
            "start_from": None,
            "loss": Loss(smoothing=self.recipe.loss.smoothing),
            "per_person": 1,
            "freeze_backbone": False,
            "teacher": None,
        }
        return self.recipe.model_copy(update=overrides)

    def pretrain(self, settings: Pretrain, crops: TrainingCrops) -> None:
        """CAN, section IV-B: the whole ImageNet network first learns to classify the people."""
        if is_finished(self.output_directory / "pretrain"):
            return
        recipe = self._make_pretraining_recipe(settings)
        card = make_card(self.card.name, recipe, self.card.data, [self.card.terms], [])
        task = EmbedderTask(self._create_network(recipe, self.initial_weights), crops, recipe, None)
        fit_task(task, recipe, card, self.output_directory / "pretrain", self.process_group)

    def train(self, crops: TrainingCrops, directory: Path) -> None:
        if is_finished(directory):
            return
        network = self._create_network(self.recipe, None if self.recipe.pretrain else self.initial_weights)
        if self.recipe.pretrain:  # loads all but the fully connected layers, which `network` lacks
            pretrained_backbone = _load_embedder(self.output_directory / "pretrain").backbone
            network.backbone.load_state_dict(pretrained_backbone.state_dict(), strict=False)
        teacher_function = partial(run_resized, self.teacher) if self.teacher and self.recipe.teacher else None
        task = EmbedderTask(network, crops, self.recipe, teacher_function)
        fit_task(task, self.recipe, self.card, directory, self.process_group)

    def add_pseudo_positives(self, crops: TrainingCrops) -> TrainingCrops:
        settings, random = self.recipe.pseudo, np.random.default_rng(self.recipe.seed)
        count = min(settings.count, len(crops.images))
        if count < settings.count:
            log.warning("pseudo.count is limited to the %d training images", count)
        if settings.method == "disturb":
            return pseudo.disturb_labels(crops, count, random)
        if settings.method == "random":
            return pseudo.add_random_samples(crops, count, random)
        pairs_path = self.output_directory / "pseudo-positives.csv"
        if not settings.miner:
            self.train(crops, self.output_directory / "baseline")
        if self.process_group.is_leader and not pairs_path.exists():
            # Sampling the queries first is equivalent to the paper's sampling among all pairs, and cheaper.
            rows = random.choice(len(crops.images), count, replace=False)
            miner = settings.miner or self.output_directory / "baseline"
            pool_rows = pseudo.find_nearest_rows(*self._compute_mining_features(miner, crops.images[rows], crops.pool))
            pseudo.draw_pairs(pairs_path.with_suffix(".png"), crops.images[rows], crops.pool[pool_rows])
            with write_atomically(pairs_path) as path, path.open("w", newline="") as file:
                csv.writer(file).writerows([("training_row", "pool_row"), *zip(rows, pool_rows, strict=True)])
        self.process_group.wait_for_all()
        rows, pool_rows = np.loadtxt(pairs_path, int, delimiter=",", skiprows=1, ndmin=2).T
        return pseudo.add_pool_samples(crops, pool_rows, crops.people[rows])

    def _compute_mining_features(
        self, miner: Path, queries: np.ndarray, pool: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return unnormalised features from a training directory, or unit vectors from an ONNX file."""
        log.info("looking for pseudo-positives among %d images", len(pool))
        if not miner.is_dir():
            model = self.open_model(miner)
            return run_resized(model, queries), run_resized(model, pool)
        network = _load_embedder(miner).to(self.process_group.device)
        size = network.spec.height, network.spec.width
        query_features, pool_features = (
            run_inference(network.compute_features, images, self.process_group.device, size).numpy()
            for images in (queries, pool)
        )
        return query_features, pool_features


def _load_embedder(directory: Path) -> EmbedderNetwork:
    network, _ = load_network(directory)
    if not isinstance(network, EmbedderNetwork):
        raise UsageError(f"{directory} holds a detector, not an embedder")
    return network
