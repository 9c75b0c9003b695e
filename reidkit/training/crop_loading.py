"""Reading labelled and unlabelled crops for an embedder's training."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from reidkit.datasets.boxes import open_boxes
from reidkit.datasets.layouts import list_images
from reidkit.datasets.samples import Dataset, Sample, load_images
from reidkit.datasets.splits import compute_stable_hash, sample_people
from reidkit.errors import UsageError
from reidkit.media.photo import read_photo, resize_image
from reidkit.training.embedding import TrainingCrops
from reidkit.training.recipe import EmbedderRecipe, Recipe

log = logging.getLogger(__name__)

VALIDATION_SEED = 9001  # fixed, so that runs with different seeds can be compared
MIN_TRIAL_IMAGES = 64


def list_pool_files(directories: Sequence[Path]) -> list[Path]:
    files = [path for directory in directories for path in list_images(directory)]
    if directories and not files:
        raise UsageError(f"{', '.join(map(str, directories))}: no images")
    return files


def compute_trial_image_count(recipe: Recipe, image_count: int) -> int | None:
    """Return how many images to read, or None for all, unless `max_steps` ends the run within half an epoch."""
    max_image_count = max((recipe.max_steps or image_count) * recipe.batch, MIN_TRIAL_IMAGES)
    if max_image_count >= image_count / 2:
        return None
    log.info("max_steps ends the run within its first epoch, so only about %d images are read", max_image_count)
    return max_image_count


def load_crops(datasets: Sequence[Dataset], unlabeled: Sequence[Path], recipe: EmbedderRecipe) -> TrainingCrops:
    samples = [
        replace(sample, person=f"{index}/{sample.person}")
        for index, dataset in enumerate(datasets)
        for sample in dataset.train
    ]
    scene_directories = [directory for directory in unlabeled if (directory / "labels").is_dir()]
    pool_paths = list_pool_files([directory for directory in unlabeled if directory not in scene_directories])
    if max_image_count := compute_trial_image_count(recipe, len(samples)):
        samples, pool_paths, scene_directories = (
            _select_people(samples, max_image_count),
            pool_paths[:: len(pool_paths) // max_image_count + 1],
            [],
        )
    validation_people = _select_validation_people(samples, recipe.validation)
    training_samples = [sample for sample in samples if sample.person not in validation_people]
    names, people = np.unique([sample.person for sample in training_samples], return_inverse=True)
    if len(names) < 2:
        raise UsageError(f"training needs images of at least 2 people, got {len(names)}")
    log.info(
        "%d images of %d people to train on, %d people to validate on",
        len(training_samples),
        len(names),
        len(validation_people),
    )
    size = recipe.network.height, recipe.network.width
    recipe.check_memory((len(samples) + len(pool_paths)) * size[0] * size[1] * 3)
    pool_images = np.concatenate(
        [load_images(pool_paths, *size), *(_crop_upright_people(directory, *size) for directory in scene_directories)]
    )
    validation_samples = [sample for sample in samples if sample.person in validation_people]
    return TrainingCrops(
        load_images(training_samples, *size),
        people,
        pool_images,
        validation_samples,
        load_images(validation_samples, *size),
        training_samples,
    )


def _select_people(samples: list[Sample], image_count: int) -> list[Sample]:
    counts = Counter(sample.person for sample in samples)
    people = sorted(counts, key=lambda person: compute_stable_hash(person, 0))
    selected_people = set(
        people[: max(int(np.searchsorted(np.cumsum([counts[person] for person in people]), image_count)) + 1, 2)]
    )
    return [sample for sample in samples if sample.person in selected_people]


def _select_validation_people(samples: list[Sample], fraction: float) -> set[str]:
    """Select among people with a valid match: in another camera, if the data has several."""
    has_several_cameras = len({sample.camera for sample in samples}) > 1
    view_counts = Counter(
        person
        for person, _ in {
            (sample.person, sample.camera if has_several_cameras else sample.origin) for sample in samples
        }
    )
    people = sample_people(
        (person for person in view_counts if view_counts[person] > 1),
        round(fraction * len(view_counts)),
        VALIDATION_SEED,
    )
    return people if len(people) >= 2 else set()


def _crop_upright_people(directory: Path, height: int, width: int) -> np.ndarray:
    """Return the upright people of YOLO-labelled photos who are at least `height` / 2 pixels tall."""
    crops = []
    for scene in open_boxes(directory, "train"):
        photo = read_photo(scene.path) if len(scene.boxes) else np.empty((0, 0))
        for left, top, right, bottom in (scene.boxes * np.tile(photo.shape[1::-1], 2)).round().astype(int):
            if bottom - top >= max(height / 2, 1.7 * (right - left)) and right > left:
                crops.append(resize_image(photo[top:bottom, left:right], height, width))
    return np.array(crops, np.uint8).reshape(-1, height, width, 3)
