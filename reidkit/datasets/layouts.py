"""Recognising a data set by the way its files are laid out."""

import logging
from dataclasses import replace
from pathlib import Path

from reidkit.datasets import published
from reidkit.datasets.directories import list_images, read_people
from reidkit.datasets.lists import read_list
from reidkit.datasets.names import DatasetName
from reidkit.datasets.samples import Dataset, Sample
from reidkit.datasets.splits import select_queries, split_holdout
from reidkit.directories import list_subdirectories
from reidkit.errors import UsageError
from reidkit.media.photo import is_photo

__all__ = ["list_images", "open_dataset"]

log = logging.getLogger(__name__)

PART_DIRECTORIES = {
    "train": ("bounding_box_train", "train"),
    "query": ("query",),
    "gallery": ("bounding_box_test", "gallery"),
    "test": ("test", "val"),
    "more": ("gt_bbox", "multi-query"),
}
PRID_PERSON_COUNTS = [385, 749]
CUHK03_BOXES = ("detected", "labeled")
CUHK03_NP_CREDIT = "Li et al., CVPR 2014; protocol by Zhong et al., CVPR 2017"
# Many sets use Market-1501's layout. The public ones are identified by their counts of training and query images.
KNOWN_SIZES = {
    (12936, 3368): ("Market-1501", "Zheng et al., ICCV 2015"),
    (7365, 1400): ("CUHK03-NP:detected", CUHK03_NP_CREDIT),
    (7368, 1400): ("CUHK03-NP:labeled", CUHK03_NP_CREDIT),
}


def open_dataset(path: Path | str, split: int = 0) -> Dataset:
    """`path` is a directory, a CSV list or CUHK03's .mat file. A protocol may follow a colon, as in `CUHK01:486`.

    `split` selects one of the seeded splits into training and test people; a set with a fixed one ignores it.
    """
    path, protocol = Path(path), ""
    if not path.exists() and ":" in path.name:
        base_path, _, protocol = str(path).rpartition(":")
        path = Path(base_path)
    if not path.exists():
        raise UsageError(f"{path}: no such file or directory")
    if split < 0:
        raise UsageError(f"split must be >= 0, got {split}")
    return _detect_layout(path, protocol, split)


def _detect_layout(path: Path, protocol: str, split: int) -> Dataset:
    if path.is_file() and path.suffix.lower() == ".mat":
        return published.open_cuhk03(path, _select_protocol(path, protocol, *CUHK03_BOXES), split)
    if path.is_file():
        if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise UsageError(f"{path}: expected a directory or a CSV list; unpack an archive, or save a sheet as CSV")
        return _assemble_dataset(path, read_list(path), protocol, split)
    if (path / "cuhk-03.mat").is_file():
        return _detect_layout(path / "cuhk-03.mat", protocol, split)
    subdirectories = {directory.name.lower(): directory for directory in list_subdirectories(path)}
    if (path / "list_query.txt").is_file() and (path / "list_gallery.txt").is_file():
        _select_protocol(path, protocol, "")
        return published.open_msmt17(path)
    if box_types := [name for name in CUHK03_BOXES if name in subdirectories]:
        if protocol == "100":
            return _detect_layout(subdirectories[box_types[0]], protocol, split)
        return _detect_layout(subdirectories[_select_protocol(path, protocol, *box_types)], "", split)
    if subdirectories.keys() == {"campus"} or (path.resolve().name == "campus" and not subdirectories):
        return published.open_cuhk01(
            subdirectories.get("campus", path), _select_protocol(path, protocol, "100", "486"), split
        )
    if subdirectories.keys() >= {"cam_a", "cam_b"}:
        person_counts = [len(list_subdirectories(subdirectories[name])) for name in ("cam_a", "cam_b")]
        if person_counts == PRID_PERSON_COUNTS:
            raise UsageError(f"{path}: in PRID 2011, only the first 200 people appear in both cameras; give a CSV list")
        if not any(person_counts):
            _select_protocol(path, protocol, "")
            return published.open_viper(path, split)
    part_directories = {
        part: subdirectories[name]
        for part, names in PART_DIRECTORIES.items()
        for name in reversed(names)
        if name in subdirectories
    }
    # Alone among other directories, `test` is a person.
    if len(part_directories) > 1 or len(part_directories) == len(subdirectories) == 1:
        if "gallery" in part_directories:
            part_directories.pop("test", None)
        return _assemble_dataset(
            path, {part: read_people(directory) for part, directory in part_directories.items()}, protocol, split
        )
    if len(subdirectories) == 1 and not any(map(is_photo, path.iterdir())):  # as an archive unpacks
        (inner_directory,) = subdirectories.values()
        if list_subdirectories(inner_directory) or (inner_directory / "cuhk-03.mat").is_file():
            return _detect_layout(inner_directory, protocol, split)
    return _assemble_dataset(path, {"": read_people(path)}, protocol, split)


def _select_protocol(path: Path, protocol: str, *protocols: str) -> str:
    if protocol and protocol not in protocols:
        choices = " or ".join(f":{name}" for name in protocols if name) or "none"
        raise UsageError(f"{path}: unknown protocol :{protocol}; this set has {choices}")
    return protocol or protocols[0]


def _assemble_dataset(path: Path, parts: dict[str, list[Sample]], protocol: str, split: int) -> Dataset:
    if not any(parts.values()):
        raise UsageError(f"{path}: no images found")
    family = path.resolve().name
    if "" in parts:
        return _split_dataset(family, parts[""], _select_protocol(path, protocol, "", "train", "test"), split)
    train, query, gallery, test, extra_queries = (parts.get(part, []) for part in PART_DIRECTORIES)
    gallery = gallery + test
    query = query or select_queries(gallery)[0]
    if shared_people := {sample.person for sample in train} & {sample.person for sample in query}:
        log.warning(
            "%s: %d people, such as %r, are in both training and test", path, len(shared_people), min(shared_people)
        )
    known_set = KNOWN_SIZES.get((len(train), len(query)))
    box_type = DatasetName.parse(known_set[0]).protocol if known_set else ""
    _select_protocol(path, protocol, "", *["100"] * bool(box_type))
    if not known_set:
        return Dataset(family, train, query, gallery, more_queries=extra_queries)
    # Market's person 0000 stands for many different distractors.
    gallery = [replace(sample, person=sample.path.name) if sample.person == "0000" else sample for sample in gallery]
    dataset = Dataset(
        known_set[0], train, query, gallery, known_set[1], published.RESEARCH_ONLY, more_queries=extra_queries
    )
    return published.open_cuhk03_100(dataset, box_type, split) if protocol else dataset


def _split_dataset(family: str, samples: list[Sample], protocol: str, split: int) -> Dataset:
    if protocol == "test":
        return Dataset(str(DatasetName(family, "test")), [], *select_queries(samples))
    train, query, gallery = split_holdout(samples, split)
    if protocol == "train" or not query:
        return Dataset(str(DatasetName(family, "train")), samples, [], [])
    counts = (len({sample.person for sample in part}) for part in (gallery, samples))
    log.info("%s states no split, so %d of its %d people are held out for testing (split %d)", family, *counts, split)
    return Dataset(str(DatasetName(family, "", split)), train, query, gallery)
