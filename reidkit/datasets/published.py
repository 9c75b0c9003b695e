"""The public sets with protocols of their own: CUHK01, VIPeR, CUHK03 and MSMT17."""

import hashlib
import json
import logging
import re
from pathlib import Path

from PIL import Image

from reidkit.datasets.directories import list_images
from reidkit.datasets.names import DatasetName
from reidkit.datasets.samples import Dataset, Sample
from reidkit.datasets.splits import sample_people, split_by_camera
from reidkit.errors import ReidkitError, UsageError
from reidkit.files import get_cache_directory, write_atomically

log = logging.getLogger(__name__)

RESEARCH_ONLY = "research only"


def open_cuhk01(directory: Path, protocol: str, split: int) -> Dataset:
    """Each person's images 1 and 2 are from one camera, and 3 and 4 from the other."""
    matches = _match_file_names(directory, r"(\d{4})00([1-4])", "CUHK01's names are like 0001001.png")
    samples = [Sample(path, name[1], (int(name[2]) + 1) // 2) for path, name in matches]
    test_people = sample_people((sample.person for sample in samples), int(protocol), split)
    if len(test_people) < int(protocol):
        raise ReidkitError(f"{directory}: only {len(test_people)} people, but {protocol} are needed for testing")
    return _create_single_shot_dataset(
        DatasetName("CUHK01", protocol, split), samples, test_people, "Li et al., ACCV 2012", 10
    )


def open_viper(directory: Path, split: int) -> Dataset:
    samples = [
        Sample(path, name[1], camera)
        for camera, view in enumerate(("cam_a", "cam_b"), 1)
        for path, name in _match_file_names(directory / view, r"(\d+)_\d+", "VIPeR's names are like 000_45.bmp")
    ]
    people = {sample.person for sample in samples}
    test_people = sample_people(people, len(people) // 2, split)
    return _create_single_shot_dataset(
        DatasetName("VIPeR", "", split), samples, test_people, "Gray et al., PETS 2007", 10
    )


def open_cuhk03(mat_path: Path, protocol: str, split: int) -> Dataset:
    """The original release. Like the papers, this trains on the first three camera pairs, which saw 1,360 people."""
    directory = _ensure_unpacked(mat_path, protocol)
    test_splits = json.loads((directory / "splits.json").read_bytes())
    test_people = set(test_splits[split % len(test_splits)])
    samples = [
        Sample(path, name[1], int(name[3]))
        for path, name in _match_file_names(
            directory, r"((\d+)-\d+)_c(\d)_\d+", "delete this directory to unpack the set again"
        )
        if int(name[2]) <= 3 or name[1] in test_people
    ]
    return _create_single_shot_dataset(
        DatasetName("CUHK03", protocol, split), samples, test_people, "Li et al., CVPR 2014", len(test_splits)
    )


def open_cuhk03_100(new_protocol: Dataset, box_type: str, split: int) -> Dataset:
    """The papers' numbers of people, drawn from the new protocol's directories. The 100 are from its test half."""
    test_samples = sorted({*new_protocol.query, *new_protocol.gallery}, key=lambda sample: sample.path)
    test_people, samples = (
        sample_people((sample.person for sample in test_samples), 100, split),
        new_protocol.train + test_samples,
    )
    people = test_people | sample_people({sample.person for sample in samples} - test_people, 1160, split)
    samples = [sample for sample in samples if sample.person in people]
    return _create_single_shot_dataset(
        DatasetName("CUHK03-NP", f"{box_type}100", split), samples, test_people, new_protocol.credit, 20
    )


def open_msmt17(directory: Path) -> Dataset:
    """Versions 1 and 2. The published training set includes the validation list."""
    is_version_2 = (directory / "mask_train_v2").is_dir()

    def read_part(part: str, subset: str) -> list[Sample]:
        image_directory, file, samples = (
            directory / (f"mask_{subset}_v2" if is_version_2 else subset),
            directory / f"list_{part}.txt",
            [],
        )
        for line_number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
            if match := re.fullmatch(r"((?:\S+/)?\d+_\d+_(\d+)_\S+)\s+(\d+)", line.strip()):
                # Both subsets number their people from 0.
                samples.append(Sample(image_directory / match[1], f"{subset} {match[3]}", int(match[2])))
            elif line.strip():
                raise ReidkitError(
                    f"{file}, line {line_number}: expected MSMT17's form, such as '0000/0000_000_01_x.jpg 0'"
                )
        return samples

    train = read_part("train", "train") + (read_part("val", "train") if (directory / "list_val.txt").exists() else [])
    parts = train, read_part("query", "test"), read_part("gallery", "test")
    return Dataset("MSMT17", *parts, "Wei et al., CVPR 2018", RESEARCH_ONLY)


def _create_single_shot_dataset(
    name: DatasetName, samples: list[Sample], test_people: set[str], credit: str, split_count: int
) -> Dataset:
    if name.split not in range(split_count):
        raise UsageError(f"{name.family} has splits 0 to {split_count - 1}, not {name.split}")
    return Dataset(
        str(name), *split_by_camera(samples, test_people), credit, RESEARCH_ONLY, split_count, single_shot=True
    )


def _match_file_names(directory: Path, pattern: str, hint: str) -> list[tuple[Path, re.Match[str]]]:
    matches = []
    for path in list_images(directory):
        if not (name := re.fullmatch(pattern, path.stem)):
            raise ReidkitError(f"{path}: unexpected name; {hint}")
        matches.append((path, name))
    return matches


def _ensure_unpacked(mat_path: Path, box_type: str) -> Path:
    """A cache directory with the images as PNG files. `splits.json` is written last, and marks it as complete."""
    from filelock import FileLock

    cache_key = ("format 1", mat_path.resolve(), mat_path.stat().st_size, mat_path.stat().st_mtime_ns)
    directory = (
        get_cache_directory() / f"cuhk03-{box_type}-{hashlib.sha256(ascii(cache_key).encode()).hexdigest()[:12]}"
    )
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / ".lock"):
        if not (directory / "splits.json").is_file():
            log.info("unpacking %s into %s", mat_path, directory)
            try:
                test_splits = _unpack_images(mat_path, box_type, directory)
            except (OSError, KeyError, ValueError, TypeError) as error:
                raise ReidkitError(f"{mat_path}: cannot unpack it as CUHK03's release: {error}") from None
            with write_atomically(directory / "splits.json") as partial_path:
                partial_path.write_text(json.dumps(test_splits))
    return directory


def _unpack_images(mat_path: Path, box_type: str, directory: Path) -> list[list[str]]:
    """MATLAB's cells are HDF5 references, and its axes are reversed. A person has ten cells, five for each camera."""
    import h5py

    with h5py.File(mat_path) as file:
        for pair, people in enumerate(file[box_type][0], 1):
            for person, cells in enumerate(file[people][:].T, 1):
                for index, cell in enumerate(cells):
                    if file[cell].ndim == 3:
                        name = f"{pair}-{person:03}_c{index // 5 + 1}_{index}.png"
                        Image.fromarray(file[cell][:].T).save(directory / name, compress_level=1)
        return [
            [f"{int(pair)}-{int(person):03}" for pair, person in file[reference][:].T]
            for reference in file["testsets"][0]
        ]
