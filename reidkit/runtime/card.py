"""The model card, stored inside every model file: the model's input, origin and measured accuracy."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from reidkit.files import check_format

FORMAT = 2
"""Format 2 adds `input_layout`. A card with the standard layout is written as format 1."""
METADATA_KEY = "reidkit"

Kind = Literal["embedder", "detector", "inspector"]
INPUT = "images"
OUTPUTS = {"embedder": ["vectors"], "detector": ["boxes", "scores"], "inspector": ["findings"]}
PADDING = 114
"""The pixel value of the part of an input that the image does not cover."""
PRECISIONS = ("fp32", "fp16", "int8")
STANDARD_LAYOUT, PLANAR_LAYOUT = INPUT_LAYOUTS = ("uint8-nhwc", "float-nchw")

TEST_PEOPLE_COUNTS = {"Market-1501": 750, "CUHK03-NP:detected": 700, "VIPeR": 316}
"""Query identities of the protocols that the bundled embedder's card names without a count."""


@dataclass(frozen=True)
class ModelCard:
    kind: Kind
    name: str
    height: int
    width: int
    precision: str = "fp32"
    recipe: dict[str, Any] = field(default_factory=dict)
    data: list[str] = field(default_factory=list)
    terms: str = "not stated"
    accuracy: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Data set name, or `validation` -> a result of `make_accuracy_entry`. Older entries hold only the metrics.

    `validation` is from people held out during training, and is usually well above a test set's figure. A conversion to
    FP16 or INT8 drops the FP32 entries. `export --data` adds `thresholds` for an embedder: the cosine and true-match
    rate at each false-match rate from 0.1 to 0.000001 that at least 10 impostor pairs reach.
    """
    calibration: dict[str, Any] = field(default_factory=dict)
    """Embedders: the distribution of impostor scores."""
    min_height: int = 32
    """Detectors: the minimum height of a person who is detected reliably, in input pixels."""
    stretch: float = 1.0
    """Detectors: the maximum factor by which an image's aspect ratio may be changed to fill the input."""
    input_layout: str = STANDARD_LAYOUT

    def get_accuracy(self) -> dict[str, dict[str, Any]]:
        """`accuracy`, with `data`, `people` (None if unknown) and `precision` in every entry.

        An entry without `precision` was measured in FP32, whatever the precision of its file.
        """
        entries = {}
        for name, entry in self.accuracy.items():
            data = "held-out training data" if name == "validation" else name
            entries[name] = {"data": data, "people": TEST_PEOPLE_COUNTS.get(name), "precision": "fp32"} | entry
        return entries

    def to_json(self) -> str:
        """A training directory's fingerprint hashes this text, so the text of an existing card must never change."""
        values = {"format": FORMAT, **asdict(self)}
        if self.input_layout == STANDARD_LAYOUT:
            values["format"] = 1
            del values["input_layout"]
        return json.dumps(values, indent=1)

    @classmethod
    def from_json(cls, text: str) -> "ModelCard":
        values = json.loads(text)
        check_format("the model's card", values.pop("format"), FORMAT)
        return cls(**values)


def make_accuracy_entry(
    metrics: Mapping[str, float], data: str, people_count: int, precision: str = "fp32"
) -> dict[str, Any]:
    """`metrics` are percentages. `people_count` counts query identities, or for a detector labelled boxes."""
    rounded_metrics = {name: round(float(value), 2) for name, value in metrics.items()}
    return rounded_metrics | {"data": data, "people": int(people_count), "precision": precision}


def format_accuracy_entry(entry: Mapping[str, Any]) -> str:
    """One line for an entry of `ModelCard.get_accuracy`."""
    metrics = [
        f"{name} {value:.1f}" for name, value in entry.items() if name != "people" and isinstance(value, int | float)
    ]
    people = "number of people not recorded" if entry["people"] is None else f"{entry['people']:,} people"
    return f"{', '.join(metrics)} on {entry['data']} ({people}, {entry['precision']})"
