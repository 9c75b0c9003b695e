"""Training an embedder: its batches, its losses and its validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from reidkit.datasets.samples import Sample
from reidkit.datasets.splits import select_queries
from reidkit.errors import UsageError
from reidkit.evaluation.ranking import score_vectors
from reidkit.networks.embedder import EmbedderNetwork
from reidkit.networks.saved import Network
from reidkit.runtime.runner import Runner
from reidkit.training import losses
from reidkit.training.augment import augment_crops
from reidkit.training.comparison import compare_embedders
from reidkit.training.recipe import EmbedderRecipe
from reidkit.training.sampler import IdentitySampler
from reidkit.training.synthetic import SyntheticIdentities
from reidkit.training.task import Comparison, Task, iterate_chunks, run_inference
from reidkit.vectors import compute_centroids

INITIAL_CLASS_NORM = 1.5

TeacherFunction = Callable[[np.ndarray], np.ndarray]
"""Crops -> the target vectors for distillation."""


@dataclass(frozen=True)
class TrainingCrops:
    """Decoded crops. `people` holds class indices from 0, and `pool` is unlabelled."""

    images: np.ndarray
    people: np.ndarray
    pool: np.ndarray
    validation_samples: list[Sample]
    validation_images: np.ndarray
    training_samples: Sequence[Sample] = ()
    """Describes the first rows of `images`."""


def run_resized(model: Runner, images: np.ndarray) -> np.ndarray:
    """Return the vectors of `model` for `images`, which are resized to its input size."""
    return np.concatenate(
        [model(chunk)[0] for chunk in iterate_chunks(images, 256, (model.card.height, model.card.width))]
    )


class CropBatches:
    """[images, people, rows of `crops.images`]. With a teacher, synthetic identities follow the labelled images."""

    def __init__(self, crops: TrainingCrops, recipe: EmbedderRecipe) -> None:
        self.crops = crops
        self.sampler = IdentitySampler(crops.people, recipe.batch, recipe.per_person, recipe.seed)
        self.batches_per_epoch: float = self.sampler.batches_per_epoch
        self.synthetic_count = recipe.teacher.made_up if recipe.teacher else 0
        if recipe.teacher and self.synthetic_count:
            self.synthetic = SyntheticIdentities(np.concatenate([crops.images, crops.pool]), recipe.seed)
            self.bank_batch_count = max(recipe.teacher.bank // self.synthetic_count, 1)

    def __getitem__(self, index: int) -> list[np.ndarray]:
        rows = self.sampler[index]
        images = self.crops.images[rows]
        if self.synthetic_count:
            images = np.concatenate(
                [images, self.synthetic.make_batch(index % self.bank_batch_count, self.synthetic_count)]
            )
        return [images, self.crops.people[rows], rows]


class EmbedderTask(Task):
    network: EmbedderNetwork
    batches: CropBatches
    metric_name = "mAP"

    def __init__(
        self, network: EmbedderNetwork, crops: TrainingCrops, recipe: EmbedderRecipe, teacher: TeacherFunction | None
    ) -> None:
        super().__init__()
        self.network, self.crops, self.recipe, self.teacher = network, crops, recipe, teacher
        self.batches = CropBatches(crops, recipe)
        self.validation_count = len({sample.person for sample in crops.validation_samples})
        self.classifier = nn.Linear(network.dimensions, int(crops.people.max()) + 1, bias=recipe.loss.scale is None)
        nn.init.normal_(self.classifier.weight, std=0.01)
        if recipe.start_from and recipe.loss.scale:
            # The network is already discriminative, so each class starts at its centroid.
            vectors = run_inference(network.eval(), crops.images, torch.device("cpu")).numpy()
            self.classifier.weight.data = INITIAL_CLASS_NORM * torch.from_numpy(
                compute_centroids(vectors, crops.people)
            )
        self.classifier.requires_grad_(recipe.loss.identification > 0)
        network.backbone.requires_grad_(not recipe.freeze_backbone)
        if teacher:
            if (teacher_dimensions := teacher(crops.images[:1]).shape[1]) != network.dimensions:
                raise UsageError(
                    f"the teacher has {teacher_dimensions} dimensions, but the student has {network.dimensions}"
                )
            self.teacher_vectors = teacher(crops.images)
            self.synthetic_teacher_vectors: dict[int, np.ndarray] = {}

    def train(self, mode: bool = True) -> "EmbedderTask":
        super().train(mode)
        self.network.backbone.train(mode and not self.recipe.freeze_backbone)
        return self

    def complete_batch(self, index: int, batch: list[Tensor]) -> list[Tensor]:
        """Append the teacher's vectors. They are computed once per image, without augmentation, and cached."""
        images, people, rows = batch
        if not self.teacher:
            return [images, people]
        teacher_vectors = [self.teacher_vectors[rows.numpy()]]
        if len(images) > len(rows):
            bank_index = index % self.batches.bank_batch_count
            if bank_index not in self.synthetic_teacher_vectors:
                self.synthetic_teacher_vectors[bank_index] = self.teacher(images[len(rows) :].numpy()).astype(
                    np.float16
                )
            teacher_vectors.append(self.synthetic_teacher_vectors[bank_index])
        return [images, people, torch.from_numpy(np.concatenate(teacher_vectors))]

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        images, people, *teacher_vectors = batch
        features = self.network.compute_features(augment_crops(images, self.recipe.augment))
        with torch.autocast(images.device.type, enabled=False):
            loss_terms = self._compute_supervised_losses(features[: len(people)].float(), people)
            if self.recipe.teacher:
                cosine_loss, ranking_loss = losses.compute_distillation_losses(
                    nn.functional.normalize(features.float()), teacher_vectors[0]
                )
                weight = self.recipe.teacher.weight
                loss_terms |= {
                    "teacher's vectors": weight * cosine_loss,
                    "teacher's ranking": 0.2 * weight * ranking_loss,
                }
        return loss_terms

    def _compute_supervised_losses(self, features: Tensor, people: Tensor) -> dict[str, Tensor]:
        loss, loss_terms = self.recipe.loss, {}
        vectors = nn.functional.normalize(features)
        weights = torch.ones_like(people)
        if loss.triplet:
            positive, negative = losses.compute_pair_masks(people)
            if loss.negatives == "hardest":
                loss_terms["triplet"] = loss.triplet * losses.compute_hardest_triplet_loss(
                    vectors, positive, negative, loss.margin
                )
            else:
                negatives = losses.sample_negatives(negative)
                loss_terms["triplet"] = loss.triplet * losses.compute_triplet_loss(
                    vectors, positive, negatives, loss.margin
                )
                weights = losses.count_triplet_occurrences(positive, negatives)
        if loss.identification:
            logits = self.classifier(loss.scale * vectors if loss.scale else features)
            identification = losses.compute_identification_loss(logits, people, weights, loss.smoothing)
            loss_terms["identification"] = loss.identification * identification
        return loss_terms

    def validate(self, network: Network) -> dict[str, float]:
        if not self.crops.validation_samples:
            return {}
        vectors = run_inference(network, self.crops.validation_images, self.classifier.weight.device).numpy()
        query, gallery = select_queries(self.crops.validation_samples)
        rows = {sample: row for row, sample in enumerate(gallery)}
        metrics = score_vectors(vectors[[rows[sample] for sample in query]], vectors, query, gallery)
        return {name: metrics[name] for name in ("rank1", "mAP")}

    def compare_with(self, initial_network: Network, metrics: dict[str, float]) -> Comparison:
        """The mAP saturates among few people, so it may stay equal if `compare_embedders` finds a gain."""
        crops, validation_count = self.crops, len(self.crops.validation_samples)

        def embed_rows(network: Network, rows: np.ndarray) -> np.ndarray:
            images = [
                crops.validation_images[row] if row < validation_count else crops.images[row - validation_count]
                for row in rows
            ]
            return run_inference(network, np.stack(images), self.classifier.weight.device).numpy()

        embed_initial, embed_trained = (partial(embed_rows, network) for network in (initial_network, self.network))
        comparison = compare_embedders(embed_initial, embed_trained, crops.validation_samples, crops.training_samples)
        if comparison.is_better and metrics["mAP"] < (initial_map := self.validate(initial_network)["mAP"]):
            return Comparison(False, f"the validation mAP went from {initial_map:.1f} to {metrics['mAP']:.1f}")
        return comparison
