"""Retrieval scores on the held-out crops. Only the validation score is returned, and so can select a setting."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from reidkit.datasets.samples import Sample
from reidkit.evaluation.ranking import score_vectors
from reidkit.runtime.card import PADDING
from tools.distillation.archive import Record, decode_records

log = logging.getLogger(__name__)

ALL_VIEWS = ("color", "gray", "half")

EmbedFunction = Callable[[Tensor], Tensor]
"""Any number of uint8 crops -> vectors."""


class HeldOutCrops:
    def __init__(self, records: Sequence[Record], device: torch.device) -> None:
        self.images = torch.from_numpy(decode_records(records)).to(device)
        self.samples = [Sample(Path(str(row)), record.person, record.camera) for row, record in enumerate(records)]


class Evaluator:
    def __init__(self, records: Sequence[Record], device: torch.device) -> None:
        self.validation = HeldOutCrops([record for record in records if record.role == "validation"], device)
        self._test_sets = {
            dataset: [
                HeldOutCrops([record for record in records if (record.dataset, record.role) == (dataset, role)], device)
                for role in ("query", "gallery")
            ]
            for dataset in dict.fromkeys(record.dataset for record in records if record.role == "query")
        }

    def compute_validation_map(self, vectors: Tensor) -> float:
        """Return the mAP in percent of `vectors`, which has one row per image of `self.validation`."""
        rows, samples = vectors.cpu().numpy(), self.validation.samples
        return score_vectors(rows, rows, samples, samples)["mAP"]

    def log_scores(self, model_name: str, embed: EmbedFunction, views: Sequence[str] = ("color",)) -> None:
        """Log rank-1/mAP. The view `gray` desaturates queries and galleries; `half` pads the queries' lower 45%."""
        for view in views:
            results = []
            for dataset, (query, gallery) in {"validation": [self.validation] * 2, **self._test_sets}.items():
                query_vectors = embed(apply_view(query.images, view)).cpu().numpy()
                gallery_vectors = embed(apply_view(gallery.images, "color" if view == "half" else view)).cpu().numpy()
                metrics = score_vectors(query_vectors, gallery_vectors, query.samples, gallery.samples)
                results.append(f"{dataset} {metrics['rank1']:.1f}/{metrics['mAP']:.1f}")
            log.info("%s, %s: %s", model_name, view, ", ".join(results))


def apply_view(images: Tensor, view: str) -> Tensor:
    images = images.clone()
    if view == "gray":
        images[:] = (images * torch.tensor([0.299, 0.587, 0.114], device=images.device)).sum(3, keepdim=True).round()
    elif view == "half":
        images[:, round(0.55 * images.shape[1]) :] = PADDING
    return images
