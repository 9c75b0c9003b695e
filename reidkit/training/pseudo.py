"""Zhu et al., "Pseudo-positive regularization for deep person re-identification", and the paper's two controls."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reidkit.evaluation.sheets import BLUE, GREEN, write_contact_sheet
from reidkit.training.embedding import TrainingCrops

BLOCK_SIZE = 2**24
SHEET_ROWS, SHEET_PAIRS = 6, 8


def find_nearest_rows(queries: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Return for each query the row of `pool` at the minimum Euclidean distance: equation 2."""
    mean = pool.mean(0)  # distances do not depend on it, and rounding errors shrink
    pool = pool - mean
    half_squared_norms = np.einsum("ij,ij->i", pool, pool) / 2
    block_row_count = max(BLOCK_SIZE // len(pool), 1)
    blocks = (queries[start : start + block_row_count] - mean for start in range(0, len(queries), block_row_count))
    return np.concatenate([(half_squared_norms - block @ pool.T).argmin(1) for block in blocks])


def add_pool_samples(crops: TrainingCrops, pool_rows: np.ndarray, people: np.ndarray) -> TrainingCrops:
    images = np.concatenate([crops.images, crops.pool[pool_rows]])
    return replace(crops, images=images, people=np.concatenate([crops.people, people]))


def add_random_samples(crops: TrainingCrops, count: int, random: np.random.Generator) -> TrainingCrops:
    """The paper's DisturbLabel*: `count` images from the pool with random labels."""
    rows = random.choice(len(crops.pool), count, replace=count > len(crops.pool))
    return add_pool_samples(crops, rows, random.integers(crops.people.max() + 1, size=count))


def disturb_labels(crops: TrainingCrops, count: int, random: np.random.Generator) -> TrainingCrops:
    """DisturbLabel: `count` training images get a wrong label."""
    people, class_count = crops.people.copy(), crops.people.max() + 1
    rows = random.choice(len(people), count, replace=False)
    people[rows] = (people[rows] + random.integers(1, class_count, count)) % class_count
    return replace(crops, people=people)


def draw_pairs(path: Path, queries: np.ndarray, neighbors: np.ndarray) -> None:
    """Write each training image, with a blue border, beside its pseudo-positive, with a green one."""
    images = [image for pair in zip(queries[: SHEET_ROWS * SHEET_PAIRS], neighbors, strict=False) for image in pair]
    rows = [images[start : start + 2 * SHEET_PAIRS] for start in range(0, len(images), 2 * SHEET_PAIRS)]
    write_contact_sheet(path, rows, borders=[[BLUE, GREEN] * (len(row) // 2) for row in rows])
