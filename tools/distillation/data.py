"""The training crops in device memory, and sampling from them without host synchronisation."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from tools.distillation.archive import Record, decode_records
from tools.distillation.masks import estimate_masks

CROPS_PER_IDENTITY = 4
MASK_BATCH_SIZE = 64


class TrainingData:
    """`crops` is uint8 (N, H, W, C): RGB, and with `use_masks` a foreground mask. The labelled rows come first."""

    def __init__(self, records: Sequence[Record], device: torch.device, use_masks: bool = True) -> None:
        labeled, unlabeled, backgrounds = (
            [record for record in records if record.role == role] for role in ("train", "unlabeled", "background")
        )
        self.device = device
        self.dataset_names = sorted({record.dataset for record in labeled + unlabeled + backgrounds})
        self.crops = torch.from_numpy(decode_records(labeled + unlabeled)).to(device)
        if use_masks:
            self.crops = torch.cat([append_masks(batch) for batch in self.crops.split(MASK_BATCH_SIZE)])
        self.backgrounds = torch.from_numpy(decode_records(backgrounds)).to(device)

        identities = [f"{record.dataset}/{record.person}" for record in labeled]
        _, labels, class_sizes = np.unique(identities, return_inverse=True, return_counts=True)
        column_count = max(class_sizes.max(), CROPS_PER_IDENTITY)
        class_rows = [np.resize(np.flatnonzero(labels == label), column_count) for label in range(len(class_sizes))]
        self.labels = torch.tensor(labels, device=device)
        self.class_sizes = torch.tensor(class_sizes, device=device)
        self.class_rows = torch.tensor(np.stack(class_rows), device=device)

        # A data set is sampled in proportion to the square root of its size, which favours variety of sites.
        dataset_sizes = Counter(record.dataset for record in labeled + unlabeled)
        weights = np.array([dataset_sizes[record.dataset] ** -0.5 for record in labeled + unlabeled])
        repeat_counts = (4 * weights / weights.min()).round().astype(int)
        self.weighted_rows = torch.tensor(np.arange(len(weights)).repeat(repeat_counts), device=device)

    def sample_rows(self, count: int) -> Tensor:
        return sample_uniformly(self.weighted_rows, count)

    def sample_identity_rows(self, count: int) -> Tensor:
        """Return the rows of CROPS_PER_IDENTITY crops for each of count / CROPS_PER_IDENTITY distinct identities."""
        class_keys = torch.rand(len(self.class_sizes), device=self.device).log() / self.class_sizes.sqrt()
        classes = class_keys.topk(count // CROPS_PER_IDENTITY).indices
        rows = self.class_rows[classes]
        # A row of class_rows repeats its identity's crops. The offset selects a repetition only after every crop.
        repetitions = torch.arange(rows.shape[1], device=self.device) // self.class_sizes[classes].unsqueeze(1)
        crop_keys = torch.rand(rows.shape, device=self.device) + repetitions
        return rows.gather(1, crop_keys.topk(CROPS_PER_IDENTITY, largest=False).indices).flatten()

    def compute_centroids(self, vectors: Tensor) -> Tensor:
        """Return a unit vector per identity. `vectors` starts with one row per labelled crop."""
        sums = vectors.new_zeros(len(self.class_sizes), vectors.shape[1])
        return normalize(sums.index_add_(0, self.labels, vectors[: len(self.labels)]))


def sample_uniformly(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,), device=rows.device)]


def append_masks(images: Tensor) -> Tensor:
    masks = estimate_masks(images.permute(0, 3, 1, 2) / 255)
    return torch.cat([images, (255 * masks).round().byte().permute(0, 2, 3, 1)], 3)
