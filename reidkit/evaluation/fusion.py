"""Concatenating LOMO descriptors with a model's vectors, as the CAN paper does on VIPeR."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from reidkit.datasets.samples import Sample, load_images
from reidkit.datasets.splits import compute_stable_hash
from reidkit.errors import UsageError
from reidkit.evaluation import lomo
from reidkit.evaluation.xqda import learn_metric
from reidkit.progress import Progress

MAX_IMAGE_COUNT = 20_000
MAX_TRAINING_IMAGES, MAX_IMAGES_PER_PERSON, MIN_TRAINING_PEOPLE = 2000, 8, 30
"""Limits on the samples from which the metric is learnt. Below MIN_TRAINING_PEOPLE, no metric is learnt."""


class LomoFusion:
    """Holds the descriptors of a test set's images, which all of its splits share."""

    def __init__(self, paths: Sequence[Path]) -> None:
        if (image_count := len(set(paths))) > MAX_IMAGE_COUNT:
            raise UsageError(f"LOMO takes 110 kB an image and is limited to {MAX_IMAGE_COUNT:,}, not {image_count:,}")
        self._descriptors: dict[Path, np.ndarray] = {}

    def join(self, vectors: Mapping[Path, np.ndarray], train: Sequence[Sample]) -> dict[Path, np.ndarray]:
        """Each vector and its descriptor with equal weight, under a metric that is learnt from the training people."""
        descriptors = self._compute_descriptors(list(vectors))
        training_samples = _select_training_samples(train)
        if len({sample.person for sample in training_samples}) >= MIN_TRAINING_PEOPLE:
            metric = learn_metric(
                self._compute_descriptors([sample.path for sample in training_samples]),
                [sample.person for sample in training_samples],
            )
            descriptors = metric(descriptors)
        fused_vectors = np.hstack([list(vectors.values()), descriptors]) * np.float32(0.5**0.5)
        return dict(zip(vectors, fused_vectors, strict=True))

    def _compute_descriptors(self, paths: list[Path]) -> np.ndarray:
        uncached_paths = [path for path in paths if path not in self._descriptors]
        with Progress("LOMO", len(uncached_paths), "images") as progress:
            for path in uncached_paths:
                self._descriptors[path] = lomo.compute_lomo(load_images([path], lomo.HEIGHT, lomo.WIDTH)[0])
                progress.advance()
        return np.array([self._descriptors[path] for path in paths])


def _select_training_samples(train: Sequence[Sample]) -> list[Sample]:
    """Some images of each person who has several, up to the limit."""
    samples_by_person = defaultdict(list)
    for sample in sorted(train, key=lambda sample: compute_stable_hash(sample.path.name, 0)):
        samples_by_person[sample.person].append(sample)
    return [
        sample
        for samples in samples_by_person.values()
        if len(samples) > 1
        for sample in samples[:MAX_IMAGES_PER_PERSON]
    ][:MAX_TRAINING_IMAGES]
