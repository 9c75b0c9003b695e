"""A CSV list of images, with the columns `path` and `person`, and optionally `camera` and `split`."""

import csv
import io
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from reidkit.datasets.directories import parse_track_id
from reidkit.datasets.samples import Sample
from reidkit.errors import UsageError

COLUMNS = {
    "path": ("path", "image", "file", "filename", "imagepath", "filepath"),
    "person": ("person", "personid", "pid", "identity"),
    "camera": ("camera", "cameraid", "cam", "camid"),
    "split": ("split", "part", "set", "subset"),
}
PARTS = ("train", "query", "gallery", "test")
MISSING_VALUES = ("", "n/a", "#n/a", "null", "#ref!", "#value!", "#name?", "#div/0!")
CASE_SENSITIVE_MISSING_VALUES = ("NaN", "nan", "NA", "<NA>", "None")
"""What pandas, NumPy and R write for a missing value. Case matters, since Nan and Na are names."""


def read_list(path: Path) -> dict[str, list[Sample]]:
    """The samples of each part. Without a `split` column, all are under the empty name."""
    parts: dict[str, dict[Sample, None]] = defaultdict(dict)
    cameras: dict[str, int] = {}
    first_entries: dict[Path, tuple[int, tuple[Sample, bool]]] = {}
    for line_number, row in _read_rows(path):
        location = f"{path}, line {line_number}"
        if empty_columns := [
            column
            for column, value in row.items()
            if value.lower() in MISSING_VALUES or value in CASE_SENSITIVE_MISSING_VALUES
        ]:
            raise UsageError(f"{location}: the {empty_columns[0]} is missing: its cell reads {row[empty_columns[0]]!r}")
        image_path = path.parent / row.pop("path").replace("\\", "/")
        row = {column: unicodedata.normalize("NFKC", value) for column, value in row.items()}
        part = row.get("split", "").lower()
        if part and part not in PARTS:
            raise UsageError(f"{location}: the split is {row['split']!r}, not one of {', '.join(PARTS)}")
        if not image_path.is_file():
            raise UsageError(f"{location}: no such file: {str(image_path)!r}")
        camera = row.get("camera", "").lower().lstrip("0")
        sample = Sample(image_path, row["person"], cameras.setdefault(camera, len(cameras)), parse_track_id(image_path))
        first_line_number, labels = first_entries.setdefault(image_path, (line_number, (sample, part == "train")))
        if labels != (sample, part == "train"):
            raise UsageError(
                f"{location}: line {first_line_number} lists this image too, with another person, camera or split"
            )
        if sample.person != "-1":
            parts[part][sample] = None
    return {part: sorted(samples, key=lambda sample: sample.path) for part, samples in parts.items()}


def _read_rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, with their line numbers. Titles may precede it, and it determines the delimiter."""
    try:
        text = path.read_text("utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ([cell.strip() for cell in row] for row in reader)
            header = next(filter(_find_column_indices, islice(rows, 50)), [])
            if column_indices := _find_column_indices(header):
                break
        else:
            raise UsageError(f"{path}: expected a CSV list with a header that names the columns 'path' and 'person'")
        for cells in rows:
            if any(cells[len(header) :]):
                raise csv.Error(f"more cells than columns; put quotes around text with {delimiter!r}")
            if any(cells) and cells != header:
                cells += [""] * len(header)
                yield reader.line_num, {column: cells[index] for column, index in column_indices.items()}
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}") from None


def _find_column_indices(row: list[str]) -> dict[str, int]:
    """The index of each column, if this row is the header."""
    titles = ["".join(filter(str.isalnum, cell.lower())) for cell in row]
    column_titles = {column: name for column, names in COLUMNS.items() for name in reversed(names) if name in titles}
    if not {"path", "person"} <= column_titles.keys():
        return {}
    if duplicate_titles := [name for name in column_titles.values() if titles.count(name) > 1]:
        raise csv.Error(f"two columns are called {duplicate_titles[0]!r}")
    return {column: titles.index(name) for column, name in column_titles.items()}
