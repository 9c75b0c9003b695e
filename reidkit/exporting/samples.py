"""The images on which an export is calibrated and checked: the user's, or else the bundled ones."""

import logging
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidkit.datasets.boxes import is_box_dataset, open_boxes
from reidkit.datasets.layouts import list_images, open_dataset
from reidkit.datasets.samples import Dataset, Sample, load_images
from reidkit.errors import ReidkitError, UsageError
from reidkit.files import ASSETS
from reidkit.runtime.calibration import measure_calibration
from reidkit.runtime.card import Kind, ModelCard
from reidkit.runtime.runner import Runner

log = logging.getLogger(__name__)

SAMPLES_DIRECTORY = ASSETS / "samples"
MAX_IMAGE_COUNTS = {"embedder": 128, "detector": 16}
"""The limit on calibration images, and separately on parity images."""
MIN_PEOPLE_COUNT, MAX_PEOPLE_COUNT, MAX_CROPS_PER_PERSON = 8, 400, 8
LOAD_BATCH_SIZE = 256


@dataclass(frozen=True)
class Samples:
    calibration_images: np.ndarray
    """The images on which FP16 and INT8 ranges are calibrated."""
    parity_images: np.ndarray
    """The images of the parity check."""
    labelled_crops: list[Sample]
    """For the score calibration. Empty for a detector, and for unlabelled images."""


def list_bundled_images(kind: Kind) -> list[Path]:
    return list_images(SAMPLES_DIRECTORY / ("crops" if kind == "embedder" else "frames"))


def list_bundled_crops() -> list[Sample]:
    return [Sample(path, path.stem.rpartition("-")[0], 0) for path in list_bundled_images("embedder")]


def open_samples(data: Path | None, card: ModelCard) -> Samples:
    labelled_crops: list[Sample] = []
    if data is None:
        paths = list_bundled_images(card.kind)
        if card.kind == "embedder":
            labelled_crops = list_bundled_crops()
    elif card.kind == "embedder" and (dataset := _open_labelled_dataset(data)):
        test_crops = dataset.query + dataset.gallery
        # Ranges are calibrated on the training split, so that accuracy on the test split stays unbiased.
        # Scores are calibrated on the test split, because a network separates its training identities too well.
        paths, labelled_crops = [sample.path for sample in dataset.train or test_crops], test_crops or dataset.train
        crop_counts = Counter(sample.person for sample in labelled_crops)
        if sum(count > 1 for count in crop_counts.values()) < MIN_PEOPLE_COUNT:
            log.info("%s has fewer than %d people with two crops, too few to calibrate scores", data, MIN_PEOPLE_COUNT)
            labelled_crops = []
    elif card.kind == "detector" and is_box_dataset(data):
        paths = [sample.path for sample in open_boxes(data, "train")]
    else:
        paths = list_images(data)
    if len(paths) < 2:
        raise UsageError(f"{data}: contains fewer than two images")
    selected_paths = random.Random(0).sample(paths, min(len(paths), 2 * MAX_IMAGE_COUNTS[card.kind]))
    images = load_images(selected_paths, card.height, card.width)
    return Samples(images[::2], images[1::2], labelled_crops)


def _open_labelled_dataset(data: Path) -> Dataset | None:
    try:
        return open_dataset(data)
    except ReidkitError as error:
        if not data.is_dir():
            raise
        log.info("Reading %s as unlabelled images (%s)", data, error)
        return None


def embed_samples(embedder: Runner, samples: list[Sample]) -> np.ndarray:
    height, width = embedder.card.height, embedder.card.width
    batches = (samples[start : start + LOAD_BATCH_SIZE] for start in range(0, len(samples), LOAD_BATCH_SIZE))
    return np.concatenate([embedder(load_images(batch, height, width))[0] for batch in batches])


def calibrate_embedder(embedder: Runner, samples: list[Sample]) -> dict:
    """The card's `calibration`, measured on up to MAX_CROPS_PER_PERSON crops of up to MAX_PEOPLE_COUNT people."""
    crops_by_person = defaultdict(list)
    for sample in random.Random(0).sample(samples, len(samples)):
        crops_by_person[sample.person].append(sample)
    groups = sorted(crops_by_person.values(), key=lambda crops: -min(len(crops), MAX_CROPS_PER_PERSON))
    selected = [sample for crops in groups[:MAX_PEOPLE_COUNT] for sample in crops[:MAX_CROPS_PER_PERSON]]
    people, cameras = [sample.person for sample in selected], [sample.camera for sample in selected]
    return measure_calibration(embed_samples(embedder, selected), people, cameras)
