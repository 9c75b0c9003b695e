"""What a YOLO data set states about itself in `data.yaml` or `classes.txt`: its person classes and its splits."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from reidkit.datasets.directories import list_images
from reidkit.errors import UsageError

YAML_SUFFIXES = (".yaml", ".yml")
CONFIG_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml", "classes.txt", "labels/classes.txt")
PERSON_CLASS_NAMES = ("person", "persons", "people", "pedestrian", "pedestrians", "human", "humans")
SPLITS = ("train", "val", "test")


class YoloConfig(NamedTuple):
    path: Path
    person_classes: frozenset[int]
    root: str
    """The setting `path`, from which the splits count."""
    splits: dict[str, list[str]]
    """For each stated split, its directories and its text files of image paths."""

    def list_split_images(self, split: str) -> list[Path]:
        image_paths = []
        for source in map(self._resolve_entry, self.splits[split]):
            if source.is_dir():
                image_paths += list_images(source)
            else:
                lines = filter(None, map(str.strip, source.read_text("utf-8-sig", "replace").splitlines()))
                image_paths += [source.parent / line.replace("\\", "/") for line in lines]
        return image_paths

    def _resolve_entry(self, entry: str) -> Path:
        """Exported sets often state the paths of another machine, or `../train/images` for `train/images`."""
        directory, relative_path = self.path.parent, Path(entry.replace("\\", "/"))
        candidates = [directory / self.root / relative_path, directory / relative_path]
        local_path = directory.joinpath(*[part for part in relative_path.parts[-2:] if part != ".."])
        for path in [local_path, *candidates] if entry.startswith("..") else [*candidates, local_path]:
            if path.exists():
                return path
        raise UsageError(f"{self.path}: {entry!r} is not an existing directory or list of images")


def find_yolo_config(directories: Iterable[Path]) -> Path | None:
    return next((path for parent in directories for name in CONFIG_NAMES if (path := parent / name).is_file()), None)


def read_yolo_config(path: Path) -> YoloConfig:
    from reidkit.settings import read_yaml  # pydantic is slow to import

    if path.suffix.lower() not in YAML_SUFFIXES:
        names = path.read_text("utf-8-sig", "replace").rstrip().splitlines()
        return YoloConfig(path, _find_person_classes(path, names), "", {})
    values = read_yaml(path)
    splits = {split: values[split] for split in SPLITS if values.get(split)}
    entries = {split: list(map(str, value if isinstance(value, list) else [value])) for split, value in splits.items()}
    return YoloConfig(
        path, _find_person_classes(path, values.get("names") or []), str(values.get("path") or ""), entries
    )


def _find_person_classes(path: Path, names: Any) -> frozenset[int]:
    """A set with a single class, or with no names, holds people in class 0."""
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(str(index).isdecimal() for index in names):
        raise UsageError(f"{path}: 'names' must be a list, or a mapping from class numbers to names")
    classes = frozenset(int(index) for index, name in names.items() if str(name).strip().lower() in PERSON_CLASS_NAMES)
    if not classes and len(names) > 1:
        shown_names = ", ".join(repr(name) for name in list(names.values())[:8])
        raise UsageError(f"{path}: no class is called 'person' (got {shown_names}); rename the classes of people")
    return classes or frozenset([0])
