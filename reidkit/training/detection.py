"""Running a detector recipe."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from reidkit.cpu import get_cpu_count
from reidkit.datasets.boxes import BoxSample, open_boxes
from reidkit.datasets.samples import load_images
from reidkit.datasets.splits import compute_stable_hash
from reidkit.errors import UsageError
from reidkit.evaluation.detection import score_detector
from reidkit.media.photo import read_photo, resize_image
from reidkit.networks.detector import DetectorNetwork, make_grid_cells
from reidkit.networks.runner import TorchRunner
from reidkit.networks.saved import Network
from reidkit.runtime.card import ModelCard
from reidkit.training import cutouts
from reidkit.training.augment import augment_scenes
from reidkit.training.box_losses import compute_detection_losses
from reidkit.training.collage import CollageBatches, Scene
from reidkit.training.crop_loading import VALIDATION_SEED, compute_trial_image_count, list_pool_files
from reidkit.training.directory import claim_directory, compute_data_fingerprint
from reidkit.training.initialization import create_initial_network, inherit_network_spec, make_card
from reidkit.training.loop import fit_task, has_trained_weights, is_finished
from reidkit.training.processes import ProcessGroup
from reidkit.training.recipe import DetectorRecipe
from reidkit.training.task import Task

log = logging.getLogger(__name__)

STRETCH = 1.33  # within the collages' range of aspect ratios
MAX_PHOTO_SIDE = 960


class DetectorTask(Task):
    network: DetectorNetwork
    cells: Tensor
    metric_name = "AP50"

    def __init__(
        self, network: DetectorNetwork, card: ModelCard, batches: CollageBatches, validation_samples: list[Scene]
    ) -> None:
        super().__init__()
        self.validation_count = len(validation_samples)
        self.network, self.card, self.batches, self.validation_samples = network, card, batches, validation_samples
        self.register_buffer("cells", make_grid_cells(batches.recipe.canvas, batches.recipe.canvas), persistent=False)

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        images, labels = batch
        boxes, logits = self.network.predict(augment_scenes(images), self.cells)
        return compute_detection_losses(boxes, logits, labels, self.cells)

    def count_validation_people(self) -> int:
        return sum(len(scene.boxes) for scene in self.validation_samples)

    def validate(self, network: Network) -> dict[str, float]:
        if not self.count_validation_people():
            return {}
        runner = TorchRunner(network, self.card, self.cells.device.type)
        return {"AP50": score_detector(runner, ((scene.image, scene.boxes) for scene in self.validation_samples))}


def train_detector(
    name: str,
    recipe: DetectorRecipe,
    data: Sequence[Path],
    unlabeled: Sequence[Path],
    output_directory: Path,
    process_group: ProcessGroup,
) -> None:
    """`unlabeled` holds crops of single pedestrians, which are segmented and pasted into the collages."""
    recipe, parent_cards = inherit_network_spec(recipe)
    samples, crop_paths = [sample for path in data for sample in open_boxes(path, "train")], list_pool_files(unlabeled)
    if not any(len(sample.boxes) for sample in samples):
        raise UsageError("the labels hold no person, which is class 0")
    card = make_card(name, recipe, [path.resolve().name for path in (*data, *unlabeled)], [], parent_cards)
    card = replace(card, min_height=recipe.min_height, stretch=STRETCH)
    files = [(sample.path, sample.boxes.tobytes()) for sample in samples] + [(path, b"") for path in crop_paths]
    network = create_initial_network(DetectorNetwork, recipe, use_imagenet=not has_trained_weights(output_directory))
    identity = recipe.get_identity() | {"data": compute_data_fingerprint(files)}
    with claim_directory(output_directory, identity, process_group):
        if is_finished(output_directory):
            log.info("%s is already trained", output_directory)
            return
        if max_image_count := compute_trial_image_count(recipe, len(samples)):
            samples = samples[:: len(samples) // max_image_count]
            crop_paths = crop_paths[:: len(crop_paths) // max_image_count + 1]
        probe_samples = samples[:: len(samples) // 20 + 1]
        recipe.check_memory(len(samples) * np.mean([_load_scene(sample).image.size for sample in probe_samples]))
        samples.sort(key=lambda sample: compute_stable_hash(sample.path.name, VALIDATION_SEED))
        with ThreadPoolExecutor(get_cpu_count()) as executor:
            scenes = list(executor.map(_load_scene, samples))
        cutout_images = cutouts.extract_cutouts(load_images(crop_paths, cutouts.HEIGHT, cutouts.WIDTH))
        validation_count = round(recipe.validation * len(scenes))
        log.info(
            "%d photos and %d cut-outs to train on, %d photos to validate on",
            len(scenes) - validation_count,
            len(cutout_images),
            validation_count,
        )
        fit_task(
            DetectorTask(
                network,
                card,
                CollageBatches(scenes[validation_count:], cutout_images, recipe),
                scenes[:validation_count],
            ),
            recipe,
            card,
            output_directory,
            process_group,
        )


def _load_scene(sample: BoxSample) -> Scene:
    image = read_photo(sample.path)
    if (scale := MAX_PHOTO_SIDE / max(image.shape)) < 1:
        image = resize_image(image, *(max(round(side * scale), 1) for side in image.shape[:2]))
    return Scene(image, sample.boxes * np.tile(image.shape[1::-1], 2))
