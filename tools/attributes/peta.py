"""Reading PETA (Deng et al., 2014), and computing the features of its images."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from reidkit.matching.description.features import compute_color_features
from reidkit.media.photo import is_photo, read_photo
from reidkit.runtime.runner import Runner
from reidkit.tracking.color import to_gray
from reidkit.tracking.embedding import embed_crops
from reidkit.tracking.inspector import FULL_BODY, Extent

TRAINING_SUBSETS = ("3DPeS", "CAVIAR4REID", "CUHK", "MIT", "SARC3D", "i-LID")
"""VIPeR, PRID and GRID are for testing only."""
MAX_IMAGES_PER_PERSON, BATCH_SIZE = 4, 64
TRUNCATED_FRACTION, GRAY_FRACTION = 0.15, 0.35


def read_subset(directory: Path, max_images: int) -> list[tuple[Path, set[str]]]:
    """Return up to `max_images` evenly spaced images of each person, starting with the first, with their labels."""
    label_path, paths_by_person = next(directory.rglob("Label.txt")), defaultdict(list)
    rows = [line.split() for line in label_path.read_text().splitlines() if line.strip()]
    labels = {row[0].partition(".")[0].lstrip("0"): set(row[1:]) for row in rows}
    for path in sorted(filter(is_photo, label_path.parent.iterdir())):
        paths_by_person[path.stem.partition("_")[0].lstrip("0")].append(path)
    return [
        (path, labels[person])
        for person, paths in paths_by_person.items()
        if person in labels
        for path in paths[:: max(len(paths) // max_images, 1)][:max_images]
    ]


def augment_image(image: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Extent, bool]:
    """Return a mirrored copy under other lighting, its extent, and whether it is grayscale."""
    gains, gamma = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.03, 3)), np.exp(rng.normal(0, 0.2))
    image = (255 * (image[:, ::-1] / 255) ** gamma * gains).clip(0, 255).astype(np.uint8)
    visible = rng.uniform(0.5, 0.9) if rng.random() < TRUNCATED_FRACTION else 1.0
    image, is_gray = image[: round(visible * len(image))], rng.random() < GRAY_FRACTION
    return to_gray(image) if is_gray else image, Extent(0.0, visible), is_gray


def extract_features(root: Path, embedder: Runner) -> dict[str, np.ndarray]:
    """Return columns with two rows for each training image: the original, and an augmented copy."""
    rng, columns = np.random.default_rng(0), defaultdict(list)
    for subset in TRAINING_SUBSETS:
        samples = read_subset(root / subset, MAX_IMAGES_PER_PERSON)
        for start in range(0, len(samples), BATCH_SIZE):
            paths, labels = zip(*samples[start : start + BATCH_SIZE], strict=True)
            originals = [(read_photo(path), FULL_BODY, False) for path in paths]
            copies = [augment_image(image, rng) for image, _, _ in originals]
            images, extents, is_gray = zip(*originals, *copies, strict=True)
            columns["vectors"] += list(embed_crops(embedder, images, extents))
            columns["colors"] += list(compute_color_features(images, extents))
            columns["is_gray"] += is_gray
            columns["is_original"] += [True] * len(paths) + [False] * len(paths)
            columns["labels"] += [" ".join(sorted(names)) for names in labels] * 2
            columns["subsets"] += [subset] * len(images)
        print(f"{subset}: {len(samples)} images", flush=True)
    return {name: np.array(values) for name, values in columns.items()}
