"""Warnings about a gallery: people who look alike, inconsistent photos and low-quality photos."""

from collections.abc import Iterator

import numpy as np

from reidkit.gallery.loading import OUTLIER_MESSAGE, Gallery, Photo
from reidkit.runtime.calibration import ImpostorDistribution, interpolate_crop_cosine, to_log_similarity

MIN_HEIGHT = 48
MIN_CONTRAST = 15
MIN_SHARPNESS = 0.22
LOOK_ALIKE_PROBABILITY = 0.002
MIN_CONSISTENT_SIMILARITY = 0.15
BLOCK_SIZE = 512


def check_gallery(gallery: Gallery) -> list[tuple[str, str]]:
    """Pairs of a person name and a warning message."""
    defects = [
        (photo.person, f"{photo.path.name} {defect}") for photo in gallery.photos if (defect := _describe_defect(photo))
    ]
    return sorted(
        [*_find_look_alikes(gallery), *_find_inconsistent_photos(gallery), *defects], key=lambda warning: warning[0]
    )


def _describe_defect(photo: Photo) -> str | None:
    if photo.is_outlier:
        return OUTLIER_MESSAGE
    if photo.height < MIN_HEIGHT:
        return f"is too small: the person is only {photo.height} pixels tall"
    if photo.contrast < MIN_CONTRAST:
        return "is too dark or too flat"
    if photo.sharpness < MIN_SHARPNESS:
        return "is blurred"
    if photo.height < 1.4 * photo.width:
        return "may not show the whole person, from head to feet"
    return None


def _find_look_alikes(gallery: Gallery) -> Iterator[tuple[str, str]]:
    impostors, centroids = ImpostorDistribution.from_calibration(gallery.calibration), gallery.centroids
    for start in range(0, len(centroids), BLOCK_SIZE):
        cosines = centroids[start : start + BLOCK_SIZE] @ centroids.T
        np.fill_diagonal(cosines[:, start:], -1)
        # Among many people everyone has a near neighbour, so only pairs that stand out from those are reported.
        probabilities = impostors.compute_probability(
            (to_log_similarity(cosines.max(axis=1)) - impostors.mean) / impostors.std, 1
        )
        for row in np.flatnonzero(probabilities < LOOK_ALIKE_PROBABILITY / max(len(centroids) / 10, 1)):
            other_name = gallery.names[cosines[row].argmax()]
            yield gallery.names[start + row], f"looks like {other_name}; a track that fits both is left unsure"


def _find_inconsistent_photos(gallery: Gallery) -> Iterator[tuple[str, str]]:
    """Photos that are in use, though hardly more similar to the person's other photos than an impostor's are."""
    min_cosine, counts = (
        interpolate_crop_cosine(gallery.calibration, MIN_CONSISTENT_SIMILARITY),
        np.bincount(gallery.person_indices),
    )
    totals = np.zeros_like(gallery.centroids)
    np.add.at(totals, gallery.person_indices, gallery.vectors)
    other_totals = totals[gallery.person_indices] - gallery.vectors
    cosines = (gallery.vectors * other_totals).sum(axis=1) / np.linalg.norm(other_totals, axis=1).clip(1e-6)
    for row in np.flatnonzero((counts[gallery.person_indices] > 1) & (cosines < min_cosine)):
        if not (photo := gallery.photos[row]).is_outlier:
            yield photo.person, f"{photo.path.name} is unlike their other photos: someone else, or other clothes?"
