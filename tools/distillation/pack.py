"""Pack the public data sets into a crop archive.

    python -m tools.distillation.pack DATA_DIRECTORY crops.npz

docs/distillation.md lists what DATA_DIRECTORY holds.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reidkit.datasets.boxes import open_boxes
from reidkit.datasets.directories import list_images
from reidkit.datasets.layouts import open_dataset
from reidkit.media.photo import read_photo, resize_image, to_jpeg
from tools.distillation.archive import HEIGHT, WIDTH, Record, Role, write_archive

JPEG_QUALITY = 85
MIN_PERSON_HEIGHT = 64
PERSON_ASPECT_RANGE = (1.8, 4.5)
BACKGROUND_COUNT = 2500


def encode_crop(image: np.ndarray) -> bytes:
    return to_jpeg(resize_image(image, HEIGHT, WIDTH), JPEG_QUALITY)


def read_record(path: Path, dataset: str, role: Role, person: str = "", camera: int = 0) -> Record:
    """A JPEG file of the right size is stored without recompression."""
    image = read_photo(path)
    is_encoded = path.suffix == ".jpg" and image.shape[:2] == (HEIGHT, WIDTH)
    return Record(dataset, role, person, camera, path.read_bytes() if is_encoded else encode_crop(image))


def read_training_sets(root: Path) -> Iterator[Record]:
    """PETA's other sites and PKU-Reid are omitted: the scorer is fitted on sites that the embedder never saw."""
    for dataset, directory in (("Market-1501", "market1501"), ("CUHK03-NP:detected", "cuhk03-np/detected")):
        for path in list_images(root / directory / "bounding_box_train"):
            yield read_record(path, dataset, "train", path.name[:4])
    for path in list_images(root / "CUHK01"):
        yield read_record(path, "CUHK01:train", "train", path.name[:4])
    unlabeled_sets = {"PETA CUHK": "PETA_dataset/CUHK", "PETA MIT": "PETA_dataset/MIT", "PA-100K": "data/PA100k/data"}
    for dataset, directory in unlabeled_sets.items():
        for path in list_images(root / directory):
            yield read_record(path, dataset, "unlabeled")


def read_photo_crops(root: Path) -> Iterator[Record]:
    """Yield the upright people of the detection photos, and BACKGROUND_COUNT patches that show no person."""
    random, background_count = np.random.default_rng(0), 0
    for sample in open_boxes(root / "people-boxes"):
        image = read_photo(sample.path)
        height, width = image.shape[:2]
        boxes = (sample.boxes * (width, height, width, height)).round().astype(int)
        for left, top, right, bottom in boxes:
            is_upright = PERSON_ASPECT_RANGE[0] <= (bottom - top) / max(right - left, 1) <= PERSON_ASPECT_RANGE[1]
            if is_upright and bottom - top >= MIN_PERSON_HEIGHT and bottom < height - 1:
                yield Record("COCO and VOC photos", "unlabeled", "", 0, encode_crop(image[top:bottom, left:right]))
        if background_count < BACKGROUND_COUNT and min(height, width) > HEIGHT:
            # From the lower half where it fits, since surveillance cameras see people against the ground.
            size = np.array([WIDTH, HEIGHT]) * 3 // 4
            left, top = start = random.integers((0, (height - size[1]) // 2), (width, height) - size)
            right, bottom = end = start + size
            if not ((boxes[:, :2] < end) & (boxes[:, 2:] > start)).all(1).any():
                background_count += 1
                yield Record("COCO and VOC photos", "background", "", 0, encode_crop(image[top:bottom, left:right]))


def read_held_out_sets(root: Path) -> Iterator[Record]:
    for path in list_images(root / "PETA_dataset/3DPeS"):
        person, *_, sequence = path.name.partition("_FRAME")[0].split("_")
        yield read_record(path, "PETA 3DPeS", "validation", person, int(sequence))
    for dataset, location in (("VIPeR", "images/VIPeR.v1.0"), ("PRID", "prid2011/test.csv")):
        test_set = open_dataset(root / location)
        yield from (read_record(row.path, dataset, "query", row.person, row.camera) for row in test_set.query)
        yield from (read_record(row.path, dataset, "gallery", row.person, row.camera) for row in test_set.gallery)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("archive", type=Path)
    args = parser.parse_args()
    readers = (read_training_sets, read_photo_crops, read_held_out_sets)
    records = [record for read_records in readers for record in read_records(args.data_directory)]
    write_archive(args.archive, records)
    for (dataset, role), count in Counter((record.dataset, record.role) for record in records).items():
        print(f"{dataset}, {role}: {count:,} crops")


if __name__ == "__main__":
    main()
