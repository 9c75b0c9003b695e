"""The detector's losses. Each box is assigned to the cells that already predict it best, as in YOLOX's SimOTA."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from reidkit.training.collage import IGNORED, PERSON

MAX_POSITIVE_CELLS = 10
BOX_WEIGHT = 3.0


def compute_intersection_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the areas of intersection and union of boxes, with broadcasting."""
    a, b = first.unbind(-1), second.unbind(-1)
    intersection = (a[2].minimum(b[2]) - a[0].maximum(b[0])).relu() * (a[3].minimum(b[3]) - a[1].maximum(b[1])).relu()
    return intersection, (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - intersection + 1e-6


@torch.no_grad()
def assign_targets(boxes: Tensor, logits: Tensor, labels: Tensor, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return for each cell (N, K): its target box, whether it is positive, and whether it lies on an ignored box."""
    true_boxes, label_types = labels[:, :, None, :4], labels[:, :, 4:]
    x, y, stride = cells.unbind(1)
    left, top, right, bottom = true_boxes.unbind(3)
    is_inside = (x > left) & (x < right) & (y > top) & (y < bottom)
    center_distance = torch.hypot(x - (left + right) / 2, y - (top + bottom) / 2) / stride
    is_candidate = (is_inside | (center_distance < 1)) & (label_types == PERSON)
    iou = torch.div(*compute_intersection_and_union(boxes[:, None], true_boxes)) * is_candidate
    score_cost = -torch.nn.functional.logsigmoid(logits)[:, None]
    cost = (0.7 * score_cost - 3 * (iou + 1e-6).log() + (2.3 * (center_distance.clamp(max=6) - 3)).exp()).masked_fill(
        ~is_candidate, torch.inf
    )
    positive_count = iou.topk(MAX_POSITIVE_CELLS, 2).values.sum(2, keepdim=True).long().clamp(1, MAX_POSITIVE_CELLS)
    max_cost = cost.topk(MAX_POSITIVE_CELLS, 2, largest=False).values.gather(2, positive_count - 1)
    min_cost, label_indices = cost.masked_fill(cost > max_cost, torch.inf).min(1)
    targets = labels[..., :4].gather(1, label_indices[..., None].expand(-1, -1, 4))
    return targets, min_cost < torch.inf, (is_inside & (center_distance < 2) & (label_types == IGNORED)).any(1)


def compute_detection_losses(boxes: Tensor, logits: Tensor, labels: Tensor, cells: Tensor) -> dict[str, Tensor]:
    """Generalised IoU for the boxes. The target of a score is its box's IoU, or 0 for a negative cell."""
    if not labels.is_cuda:  # only a CUDA graph needs the padding rows
        labels = labels[:, : max(int(labels[..., 4].count_nonzero(1).max()), 1)]
    targets, positive, ignored = assign_targets(boxes, logits, labels, cells)
    intersection, union = compute_intersection_and_union(boxes, targets)
    enclosing_sizes = boxes[..., 2:].maximum(targets[..., 2:]) - boxes[..., :2].minimum(targets[..., :2])
    iou = intersection / union
    box_loss = 2 - iou - union / (enclosing_sizes[..., 0] * enclosing_sizes[..., 1] + 1e-6)
    score_loss = binary_cross_entropy_with_logits(logits, iou.detach() * positive, reduction="none")
    positive_count = positive.sum().clamp(min=1)
    return {
        "box": BOX_WEIGHT * (box_loss * positive).sum() / positive_count,
        "score": (score_loss * (positive | ~ignored)).sum() / positive_count,
    }
