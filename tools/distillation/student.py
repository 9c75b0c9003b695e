"""Training one student to reproduce, from a degraded crop, the teacher's vector for the clean crop."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from reidkit.networks.embedder import EmbedderNetwork
from reidkit.training import losses
from reidkit.training.augment import augment_crops
from reidkit.training.recipe import Augment
from tools.distillation.data import TrainingData
from tools.distillation.devices import FeatureFunction, capture_cuda_graph, compute_features, enable_autocast
from tools.distillation.optimizer import RelativeMuon
from tools.distillation.schedule import compute_rate_factor, iterate_progress
from tools.distillation.siglip import compute_identity_loss
from tools.distillation.synthesis import change_scenes
from tools.distillation.teacher import Targets, compute_second_moment

log = logging.getLogger(__name__)

AUGMENT = Augment(shift=0.05, zoom=0.08, erase=0.25, background=0.25, camera=0.7, grey=0.12, partial=0.2)
SCENE_CHANGE_PROBABILITY = 0.35
LOSS_WEIGHTS = {"cosine": 10.0, "ranking": 2.0, "identity": 0.3}
WARMUP_STEP_COUNT = 150
CHECKPOINT_INTERVAL_S = 60
HEAD_SAMPLE_SIZE, HEAD_RIDGE_PENALTY = 32768, 0.1


@dataclass(frozen=True)
class StudentConfig:
    batch_size: int
    """A multiple of 32: an eighth is labelled identities, an eighth other real crops, and the rest synthetic."""
    learning_rate: float
    weight_decay: float
    fractions: tuple[float, ...]
    """The candidates for averaging.select_interpolation."""


class StudentTrainer:
    """`forward` is `network.compute_features`, or a compiled version of it."""

    def __init__(
        self,
        network: EmbedderNetwork,
        forward: FeatureFunction,
        config: StudentConfig,
        data: TrainingData,
        targets: Targets,
    ) -> None:
        self.network, self.forward, self.config, self.data, self.targets = network, forward, config, data, targets
        self.class_vectors = data.compute_centroids(targets.real_vectors)
        self.optimizer = RelativeMuon((p for p in network.parameters() if p.requires_grad), config.weight_decay)
        self.mean_losses = torch.zeros(len(LOSS_WEIGHTS), device=data.device)

    def sample_batch(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return RGB images, their target vectors, and the labels of the leading images."""
        data, targets, real_count = self.data, self.targets, self.config.batch_size // 8
        labeled_rows = data.sample_identity_rows(real_count)
        real_rows = torch.cat([labeled_rows, data.sample_rows(real_count)])
        synthetic_rows = torch.randint(len(targets.synthetic_crops), (6 * real_count,), device=data.device)
        crops = torch.cat([data.crops[real_rows], targets.synthetic_crops[synthetic_rows]])
        target_vectors = torch.cat([targets.real_vectors[real_rows], targets.synthetic_vectors[synthetic_rows]])
        images = change_scenes(crops, data.backgrounds, SCENE_CHANGE_PROBABILITY)
        return images, target_vectors, data.labels[labeled_rows]

    def run_step(self) -> None:
        """Sample, augment and update, with no host synchronisation and no input from the host."""
        images, target_vectors, labels = self.sample_batch()
        features = run_training_pass(self.forward, augment_crops(images, AUGMENT))
        terms = (
            *losses.compute_distillation_losses(normalize(features), target_vectors),
            compute_identity_loss(features[: len(labels)], self.class_vectors, labels),
        )
        loss = torch.stack([weight * term for weight, term in zip(LOSS_WEIGHTS.values(), terms, strict=True)]).sum()
        self.optimizer.step(torch.autograd.grad(loss, self.optimizer.parameters))
        self.mean_losses.lerp_(torch.stack(terms).detach(), 0.05)

    def train_until(self, deadline: float, use_cuda_graph: bool, save_checkpoint: Callable[[], None]) -> int:
        """Return the step count. `save_checkpoint` is called every CHECKPOINT_INTERVAL_S, in evaluation mode."""
        self.network.train()
        run_step = capture_cuda_graph(self.run_step) if use_cuda_graph else self.run_step
        log.info("Training starts")
        checkpoint_time = time.monotonic() + CHECKPOINT_INTERVAL_S
        for step_index, progress in enumerate(iterate_progress(deadline)):
            factor = compute_rate_factor(step_index, progress, WARMUP_STEP_COUNT)
            self.optimizer.learning_rate.fill_(self.config.learning_rate * factor)
            run_step()
            # Reading the losses also synchronises, so that the schedule follows the device.
            if step_index % 8 == 0 and not self.mean_losses.isfinite().all():
                raise FloatingPointError(f"the loss is not finite at step {step_index}")
            if time.monotonic() > checkpoint_time:
                self._log_losses(step_index)
                self.network.eval()
                save_checkpoint()
                self.network.train()
                checkpoint_time = time.monotonic() + CHECKPOINT_INTERVAL_S
        self._log_losses(step_index)
        self.network.eval()
        return step_index + 1

    def _log_losses(self, step_index: int) -> None:
        terms = zip(LOSS_WEIGHTS, self.mean_losses.tolist(), strict=True)
        log.info("Step %d: %s", step_index, ", ".join(f"{name} loss {value:.4f}" for name, value in terms))


def run_training_pass(forward: FeatureFunction, images: Tensor) -> Tensor:
    """The input gets fixed strides, on which the cache key of a compiled `forward` depends."""
    with enable_autocast(images.device):
        return forward(images.contiguous()).float()


@torch.no_grad()
def fit_head(network: EmbedderNetwork, data: TrainingData, targets: Targets) -> None:
    """Set the projection and the neck by ridge regression, so that a large initial error cannot damage the backbone."""

    def pool_stripes(images: Tensor) -> Tensor:
        return adaptive_avg_pool2d(network.backbone(images).float(), (network.spec.stripes, 1)).flatten(1)

    network.eval()
    rows = data.sample_rows(min(HEAD_SAMPLE_SIZE // 2, len(data.crops)))
    crops = torch.cat([data.crops[rows], targets.synthetic_crops[: len(rows)]])
    vectors = torch.cat([targets.real_vectors[rows], targets.synthetic_vectors[: len(rows)]]).double()
    features = compute_features(pool_stripes, crops).double()
    centered_features = features - features.mean(0)
    covariance = compute_second_moment(centered_features)
    covariance.diagonal().add_(HEAD_RIDGE_PENALTY * covariance.diagonal().mean())
    matrix = torch.linalg.solve(covariance, centered_features.T @ vectors / len(vectors))
    matrix /= (centered_features @ matrix).std()
    network.get_parameter("head.project.weight").copy_(matrix.T)
    center_neck(network, features @ matrix)


def center_neck(network: EmbedderNetwork, head_outputs: Tensor) -> None:
    """Set the neck so that it subtracts the mean of `head_outputs` (N, D), and preserves their scale."""
    std, mean = torch.std_mean(head_outputs, 0)
    neck_state = {"running_mean": mean, "running_var": std.square(), "weight": std, "bias": torch.zeros_like(std)}
    network.neck.load_state_dict(network.neck.state_dict() | neck_state)
