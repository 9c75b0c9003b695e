"""Images with person boxes in YOLO's layout: `images/X.jpg` beside `labels/X.txt`."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from reidkit.datasets.directories import list_images
from reidkit.datasets.yolo_config import YAML_SUFFIXES, YoloConfig, find_yolo_config, read_yolo_config
from reidkit.errors import ReidkitError, UsageError

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class BoxSample:
    path: Path
    boxes: np.ndarray
    """(M, 4): left, top, right, bottom, as fractions of the image."""


def find_images_directory(path: Path) -> Path | None:
    """The directory `images`, with `labels` beside it, that `path` contains or lies in."""
    for directory in (path / "images", path, path.parent):
        if directory.name == "images" and directory.is_dir() and directory.with_name("labels").is_dir():
            return directory if path.is_dir() else None
    return None


def is_box_dataset(path: Path | str) -> bool:
    path = Path(path).absolute()
    if path.is_file():
        return path.suffix.lower() in YAML_SUFFIXES
    has_labels = any(next(path.glob(pattern), None) for pattern in ("labels", "*/labels"))
    return bool(find_images_directory(path) or (has_labels and find_yolo_config([path])))


def open_boxes(path: Path | str, split: Literal["train", "val"] | None = None) -> list[BoxSample]:
    """`path` is a set's directory, its `data.yaml`, or a part such as `images/val`. No label file means no person.

    `split` applies where `path` is a whole set whose `data.yaml` states that split. None selects all of its images.
    """
    path = Path(path).absolute()
    if not is_box_dataset(path):
        raise UsageError(f"{path}: expected YOLO labels, in the directories 'images' and 'labels'")
    images_directory = find_images_directory(path)
    search_directories = images_directory.parents[:2] if images_directory else [path]
    config_path = path if path.is_file() else find_yolo_config(search_directories)
    config = read_yolo_config(config_path) if config_path else None
    if config and config.splits and path in (config.path, config.path.parent):
        image_paths = _list_split_images(config, split)
    elif images_directory := images_directory or find_images_directory(path.parent):
        image_paths = list_images(path if path.is_relative_to(images_directory) else images_directory)
    else:
        raise UsageError(f"{config_path}: states none of 'train', 'val' and 'test'")

    label_paths = list(map(_get_label_path, image_paths))
    missing_paths = {label_path for label_path in label_paths if not label_path.is_file()}
    if len(missing_paths) == len(set(label_paths)):
        raise UsageError(f"{path}: no image has a label file")
    if missing_paths:
        message = "%d images have no label file, such as %s; they count as empty scenes"
        log.warning(message, len(missing_paths), min(missing_paths))
    person_classes, no_boxes = config.person_classes if config else [0], np.empty((0, 4), np.float32)
    return [
        BoxSample(image_path, no_boxes if label_path in missing_paths else _read_boxes(label_path, person_classes))
        for image_path, label_path in zip(image_paths, label_paths, strict=True)
    ]


def _list_split_images(config: YoloConfig, split: str | None) -> list[Path]:
    """`test` stands in for a missing `val`."""
    split = "test" if split == "val" and split not in config.splits else split
    splits = [split] if split and split in config.splits else list(config.splits)
    image_paths = list(dict.fromkeys(path for name in splits for path in config.list_split_images(name)))
    log.info("%s: using the %d images of %s", config.path, len(image_paths), ", ".join(map(repr, splits)))
    return image_paths


def _get_label_path(image_path: Path) -> Path:
    for parent in image_path.parents:
        if parent.name == "images" and parent.with_name("labels").is_dir():
            return parent.with_name("labels") / image_path.relative_to(parent).with_suffix(".txt")
    return image_path.with_suffix(".txt")


def _read_boxes(label_path: Path, person_classes: Collection[int]) -> np.ndarray:
    boxes = []
    for line_number, line in enumerate(label_path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            class_index, x, y, width, height = map(float, line.split())
            if not all(0 <= value <= 1.01 for value in (x, y, width, height)):
                raise ValueError
        except ValueError:
            expected = "'class x y width height', as fractions of the image"
            raise ReidkitError(f"{label_path}, line {line_number}: expected {expected}") from None
        if class_index in person_classes:
            boxes.append((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    return np.array(boxes, np.float32).reshape(-1, 4).clip(0, 1)
