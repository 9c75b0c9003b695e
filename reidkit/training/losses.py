"""The embedders' losses. Numbers in brackets are the equations of the CAN paper."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

TEMPERATURE = 0.07


def compute_pair_masks(people: Tensor) -> tuple[Tensor, Tensor]:
    """Masks (anchor, other) of the positive and the negative pairs. An anchor that lacks a negative has no positive."""
    negative = people[:, None] != people
    off_diagonal = ~torch.eye(len(people), dtype=torch.bool, device=people.device)
    return ~negative & off_diagonal & negative.any(1, keepdim=True), negative


def sample_negatives(negative: Tensor) -> Tensor:
    """Return for each (anchor, other) the index of a random negative of the anchor."""
    negatives_first = (~negative).float().argsort(1)
    ranks = torch.rand(negative.shape, device=negative.device) * negative.sum(1, keepdim=True)
    return negatives_first.gather(1, ranks.long().clamp(max=len(negative) - 1))


def compute_squared_distances(vectors: Tensor) -> Tensor:
    """`vectors` must have unit length."""
    return 2 - 2 * vectors @ vectors.T


def compute_triplet_loss(vectors: Tensor, positive: Tensor, negatives: Tensor, margin: float) -> Tensor:
    """[2], over the triplets (a, p, negatives[a, p]) of all positive pairs (a, p)."""
    distances = compute_squared_distances(vectors)
    hinges = (distances - distances.gather(1, negatives) + margin).relu()
    return (hinges * positive).sum() / positive.sum().clamp(min=1)


def count_triplet_occurrences(positive: Tensor, negatives: Tensor) -> Tensor:
    """Return the number of those triplets that contain each image, which is its weight in [4]."""
    triplet_mask = positive.float()
    return (triplet_mask.sum(0) + triplet_mask.sum(1)).scatter_add(0, negatives.flatten(), triplet_mask.flatten())


def compute_hardest_triplet_loss(vectors: Tensor, positive: Tensor, negative: Tensor, margin: float) -> Tensor:
    """Each anchor with its farthest positive and its nearest negative."""
    distances = compute_squared_distances(vectors)
    hinges = ((distances * positive).amax(1) - distances.masked_fill(~negative, 4).amin(1) + margin).relu()
    anchors = positive.any(1)
    return (hinges * anchors).sum() / anchors.sum().clamp(min=1)


def compute_identification_loss(logits: Tensor, people: Tensor, weights: Tensor, smoothing: float = 0.0) -> Tensor:
    """[3] and [4]."""
    targets = one_hot(people, logits.shape[1]) * (1 - smoothing) + smoothing / logits.shape[1]
    return -((targets * logits.log_softmax(1)).sum(1) * weights).sum() / weights.sum().clamp(min=1)


def compute_distillation_losses(vectors: Tensor, teacher_vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean cosine distance to the teacher's centred vectors, and the KL divergence of in-batch rankings."""
    teacher_vectors = normalize(teacher_vectors - teacher_vectors.mean(0))
    diagonal_penalty = 1e4 * torch.eye(len(vectors), device=vectors.device)
    student_log_probabilities, teacher_log_probabilities = (
        (rows @ rows.T / TEMPERATURE - diagonal_penalty).log_softmax(1) for rows in (vectors, teacher_vectors)
    )
    divergences = (teacher_log_probabilities.exp() * (teacher_log_probabilities - student_log_probabilities)).sum(1)
    return 1 - (vectors * teacher_vectors).sum(1).mean(), divergences.mean()
