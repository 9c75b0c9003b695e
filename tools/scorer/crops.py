"""Labelled crops from data sets that the embedder has not seen, embedded in several image conditions."""

import re
import zlib
from collections import defaultdict
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from reidkit.media.photo import is_photo, read_photo, resize_image
from reidkit.runtime.runner import Runner
from reidkit.tracking.color import to_gray
from reidkit.tracking.embedding import embed_crops
from reidkit.vectors import l2_normalize

QUALITIES = ("original", "degraded")
FORMS = ("whole", "gray", "half")
HALF_BODY_RANGE = 0.45, 0.65
MAX_CROPS_PER_PERSON = 16
DUPLICATE_QUANTILE = 0.8

_X, _Y = np.meshgrid(np.linspace(-1, 1, 64), np.linspace(-1, 1, 128))
_BODY_HALF_WIDTH = 0.35 + 0.35 * ((_Y + 0.75) * 5).clip(0, 1) - 0.15 * (2 * _Y).clip(0, 1)
_BACKGROUND_MASK = ((np.abs(_X) - _BODY_HALF_WIDTH) * 8).clip(0, 1)[..., None]

People = list[np.ndarray]
"""For each person, vectors of shape (qualities, forms, crops, dimensions). The crops are in recording order."""


def list_people(directory: Path) -> list[list[Path]]:
    """Each person's crops. A person is a directory with a numeric name, or else a file name's part before `_`."""
    people = defaultdict(list)
    for path in filter(is_photo, directory.rglob("*")):
        people[path.parent.name if path.parent.name.isdigit() else path.name.partition("_")[0]].append(path)
    ordered = (sorted(paths, key=_to_natural_key) for _, paths in sorted(people.items()) if len(paths) > 1)
    return [_subsample(paths) for paths in ordered]


def _to_natural_key(path: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path.name)]


def _subsample(paths: list[Path]) -> list[Path]:
    count = min(len(paths), MAX_CROPS_PER_PERSON)
    return [paths[index * len(paths) // count] for index in range(count)]


def degrade_crop(crop: np.ndarray, camera: str) -> np.ndarray:
    """Imitate a dim, low-contrast, tinted and blurry camera with one background. `camera` seeds its parameters."""
    rng = np.random.default_rng(zlib.crc32(camera.encode()))
    background = resize_image(rng.uniform(60, 220, (9, 3, 1)).astype(np.float32) * rng.uniform(0.85, 1.1, 3), 128, 64)
    pixels = resize_image(crop, 128, 64) / 255
    pixels += rng.uniform(0.2, 0.55) * (pixels.mean(axis=2, keepdims=True) - pixels)
    pixels = 255 * pixels ** rng.uniform(1.0, 1.5)
    pixels += _BACKGROUND_MASK * (background - pixels)
    pixels = rng.uniform(5, 35) + pixels * rng.uniform(0.6, 0.9) * rng.uniform(0.88, 1.12, 3)
    height = rng.integers(60, 110)
    return cv2.resize(pixels.clip(0, 255).astype(np.uint8), (round(height / 2.5), height), interpolation=cv2.INTER_AREA)


def embed_people(directory: Path, embedder: Runner, cache_directory: Path) -> People:
    """The first half of a person's crops counts as one camera, and the second half as another."""
    people = list_people(directory)
    cache_path = cache_directory / f"{directory.name}-{embedder.fingerprint[:16]}.npy"
    if not cache_path.exists():
        rng = np.random.default_rng(0)
        vectors = [_embed_person(paths, directory.name, embedder, rng) for paths in people]
        cache_directory.mkdir(parents=True, exist_ok=True)
        np.save(cache_path, np.concatenate(vectors, axis=2))
    return _drop_duplicates(np.split(np.load(cache_path), np.cumsum([len(paths) for paths in people])[:-1], axis=2))


def _drop_duplicates(people: People) -> People:
    """Some sets give one person two labels. Such a pair is more similar than most people's own two cameras are."""
    sums = np.array([[half.sum(axis=0) for half in np.array_split(vectors[0, 0], 2)] for vectors in people])
    same_person_cosines = (l2_normalize(sums[:, 0]) * l2_normalize(sums[:, 1])).sum(axis=1)
    centroids = l2_normalize(sums.sum(axis=1))
    is_duplicate = np.tril(centroids @ centroids.T, -1).max(axis=1) > np.quantile(
        same_person_cosines, DUPLICATE_QUANTILE
    )
    return [vectors for vectors, flag in zip(people, is_duplicate, strict=True) if not flag]


def _embed_person(paths: list[Path], set_name: str, embedder: Runner, rng: np.random.Generator) -> np.ndarray:
    originals = [read_photo(path) for path in paths]
    degraded = [degrade_crop(crop, f"{set_name}{2 * index // len(paths)}") for index, crop in enumerate(originals)]
    transforms = lambda crop: crop, to_gray, lambda crop: crop[: round(len(crop) * rng.uniform(*HALF_BODY_RANGE))]
    images = [transform(crop) for crops, transform in product((originals, degraded), transforms) for crop in crops]
    return embed_crops(embedder, images).reshape(len(QUALITIES), len(FORMS), len(paths), -1)
