"""The crop archive: JPEG crops and their labels in one .npz file, which is all the data that training reads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

HEIGHT, WIDTH = 128, 64

Role = Literal["train", "unlabeled", "background", "validation", "query", "gallery"]
"""Settings are selected on `validation`. `query` and `gallery` are test data, whose scores are only logged."""


class Record(NamedTuple):
    dataset: str
    role: Role
    person: str
    camera: int
    jpeg: bytes


def write_archive(path: Path, records: Sequence[Record]) -> None:
    datasets, roles, people, cameras, jpegs = zip(*records, strict=True)
    content = np.frombuffer(b"".join(jpegs), np.uint8)
    offsets = np.cumsum([0, *map(len, jpegs)])
    np.savez_compressed(
        path, dataset=datasets, role=roles, person=people, camera=cameras, offsets=offsets, jpeg=content
    )


def read_archive(path: Path) -> list[Record]:
    with np.load(path) as archive:
        jpegs = [part.tobytes() for part in np.split(archive["jpeg"], archive["offsets"][1:-1])]
        columns = [archive[name].tolist() for name in ("dataset", "role", "person", "camera")]
    return [Record(*fields) for fields in zip(*columns, jpegs, strict=True)]


def decode_records(records: Sequence[Record]) -> np.ndarray:
    """Return uint8 RGB images (N, HEIGHT, WIDTH, 3)."""

    def decode_record(record: Record) -> np.ndarray:
        return cv2.imdecode(np.frombuffer(record.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)

    with ThreadPoolExecutor(4) as executor:
        return np.stack(list(executor.map(decode_record, records)))
