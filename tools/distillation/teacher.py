"""The joint teacher: SigLIP's and Intel's features, concatenated and projected, and the targets that it provides."""

import itertools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tools.distillation.data import TrainingData
from tools.distillation.devices import INFERENCE_BATCH_SIZE, FeatureFunction, compute_features
from tools.distillation.evaluation import Evaluator
from tools.distillation.schedule import iterate_progress
from tools.distillation.synthesis import synthesize_identities

log = logging.getLogger(__name__)

DIMENSION_COUNT = 256
SIGLIP_WEIGHTS = (0.5, 0.35, 0.65)
WHITENING_STRENGTHS = (0.0, 0.1, 0.3, 1.0)


class Targets(NamedTuple):
    real_vectors: Tensor
    """One row per row of TrainingData.crops."""
    synthetic_crops: Tensor
    synthetic_vectors: Tensor


class JointTeacher:
    """`branches` is SigLIP and Intel's model. The weight and the whitening are selected on the validation set."""

    def __init__(self, branches: Sequence[FeatureFunction], data: TrainingData, evaluator: Evaluator) -> None:
        self.branches, self.data = branches, data
        features = [compute_features(branch, data.crops) for branch in branches]
        self.statistics = [torch.std_mean(branch_features, 0) for branch_features in features]
        real_features = self._concatenate_features(features)
        self.real_features = (real_features + self._compute_joint_features(data.crops.flip(2))) / 2
        labeled_features = real_features[: len(data.labels)]
        centroids = data.compute_centroids(labeled_features)[data.labels]
        residuals = labeled_features - centroids * (labeled_features * centroids).sum(1, keepdim=True)
        synthetic_crops = synthesize_identities(data, min(len(data.crops), 16 * INFERENCE_BATCH_SIZE))
        sample = torch.cat([real_features, self._compute_joint_features(synthetic_crops)])
        covariance, within_class_covariance = compute_second_moment(sample), compute_second_moment(residuals)

        validation_features = self._compute_joint_features(evaluator.validation.images)
        projections, scores = {}, {}
        for setting in itertools.product(SIGLIP_WEIGHTS, WHITENING_STRENGTHS):
            siglip_weight, strength = setting
            scales = sample.new_full(sample.shape[1:], (1 - siglip_weight) ** 0.5)
            scales[: features[0].shape[1]] = siglip_weight**0.5
            projections[setting] = fit_projection(covariance, within_class_covariance, scales, strength)
            scores[setting] = round(evaluator.compute_validation_map(validation_features @ projections[setting]), 2)
        log.info("Validation mAP by (SigLIP weight, whitening strength): %s", scores)
        self.setting = max(scores, key=scores.__getitem__)
        self.projection = projections[self.setting]

    def embed_crops(self, crops: Tensor) -> Tensor:
        return normalize(self._compute_joint_features(crops) @ self.projection)

    def compute_targets(self, max_count: int, deadline: float) -> Targets:
        """Embed synthetic identities until there are `max_count`, or until `deadline`."""
        crops = self.data.crops.new_empty(max_count, *self.data.crops.shape[1:])
        vectors = self.projection.new_empty(max_count, DIMENSION_COUNT)
        count = 0
        for batch, _ in zip(crops.split(4 * INFERENCE_BATCH_SIZE), iterate_progress(deadline), strict=False):
            batch.copy_(synthesize_identities(self.data, len(batch)))
            batch_vectors = self.embed_crops(batch)
            if not batch_vectors.isfinite().all():  # also synchronises, so that the deadline applies to the device
                raise FloatingPointError("the teacher's vectors contain NaN or infinity")
            vectors[count : count + len(batch)] = batch_vectors
            count += len(batch)
        log.info("Embedded %d synthetic identities", count)
        return Targets(normalize(self.real_features @ self.projection), crops[:count], vectors[:count])

    def _compute_joint_features(self, crops: Tensor) -> Tensor:
        return self._concatenate_features([compute_features(branch, crops) for branch in self.branches])

    def _concatenate_features(self, features: Sequence[Tensor]) -> Tensor:
        pairs = zip(features, self.statistics, strict=True)
        return torch.cat([normalize((rows - mean) / (std + 1e-6)) for rows, (std, mean) in pairs], 1)


def compute_second_moment(rows: Tensor) -> Tensor:
    return rows.double().T @ rows.double() / len(rows)


def fit_projection(covariance: Tensor, within_class_covariance: Tensor, scales: Tensor, strength: float) -> Tensor:
    """Return a matrix (D, DIMENSION_COUNT) that scales, whitens within classes, and keeps the principal components.

    The whitening attenuates directions in which one person's crops differ, such as pose and camera; a `strength` of 0
    disables it. A final random rotation gives all output dimensions about the same variance.
    """
    scaling = scales.double().diag()
    principal_axes = scaling @ torch.linalg.eigh(scaling @ covariance @ scaling).eigenvectors[:, -DIMENSION_COUNT:]
    variances, directions = torch.linalg.eigh(principal_axes.T @ within_class_covariance @ principal_axes)
    whitening = directions * (1 + strength * variances / variances.mean()).rsqrt()
    rotation = torch.linalg.qr(torch.randn(DIMENSION_COUNT, DIMENSION_COUNT)).Q.to(covariance)
    return (principal_axes @ whitening @ rotation).float()
