"""Graph fragments that decode other projects' outputs, which they read as raw0, raw1 and so on, into reidkit's."""

import ast
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from reidkit.errors import UsageError

CONSTANTS: dict[str, np.ndarray] = {
    "half": np.array(0.5, np.float32),
    "epsilon": np.array(1e-12, np.float32),
    "axis_1": np.array([1], np.int64),
    "xy_indices": np.array([0, 1], np.int64),
    "size_indices": np.array([2, 3], np.int64),
    "box_indices": np.arange(4, dtype=np.int64),
    "score_index": np.array(4, np.int64),
    "class_index": np.array(5, np.int64),
}
L2_NORMALIZE = """flat = Flatten(raw0) norm = ReduceL2(flat, axis_1) clamped_norm = Max(norm, epsilon)
    vectors = Div(flat, clamped_norm)"""
READ_ROWS, READ_COLUMNS = "rows = Identity(raw0)", "rows = Transpose<perm=[0, 2, 1]>(raw0)"
DECODE_PIXELS = "centre = Gather<axis=2>(rows, xy_indices) size = Gather<axis=2>(rows, size_indices)"
DECODE_NORMALIZED = """normalized_centre = Gather<axis=2>(rows, xy_indices) centre = Mul(normalized_centre, image_size)
    normalized_size = Gather<axis=2>(rows, size_indices) size = Mul(normalized_size, image_size)"""
DECODE_YOLOX_GRID = """offset = Gather<axis=2>(rows, xy_indices) cell = Add(offset, cells) centre = Mul(cell, strides)
    log_size = Gather<axis=2>(rows, size_indices) size_in_cells = Exp(log_size) size = Mul(size_in_cells, strides)"""
TO_CORNERS = """half_size = Mul(size, half) top_left = Sub(centre, half_size) bottom_right = Add(centre, half_size)
    boxes = Concat<axis=2>(top_left, bottom_right)"""
CLASS_SCORE = "scores = Gather<axis=2>(rows, person)"
OBJECTNESS_TIMES_CLASS_SCORE = """objectness = Gather<axis=2>(rows, score_index)
    class_score = Gather<axis=2>(rows, person) scores = Mul(objectness, class_score)"""
MASK_OTHER_CLASSES = "is_person = Equal(class, person) mask = Cast<to=1>(is_person) scores = Mul(score, mask)"
SCORE_AND_CLASS = f"""score = Gather<axis=2>(rows, score_index) class = Gather<axis=2>(rows, class_index)
    {MASK_OTHER_CLASSES}"""


class Probe(NamedTuple):
    """A source model's outputs for images of people, with its metadata and input size."""

    outputs: list[np.ndarray]
    metadata: Mapping[str, str]
    height: int
    width: int

    @property
    def cells(self) -> np.ndarray:
        """The YOLO grid: rows of x, y and stride."""
        cells = [
            (x, y, stride)
            for stride in (8, 16, 32)
            for y in range(self.height // stride)
            for x in range(self.width // stride)
        ]
        return np.array(cells, np.float32)


class Head(NamedTuple):
    nodes: str
    constants: dict[str, np.ndarray]


HeadBuilder = Callable[[Probe], Head | None]
"""Returns None if the outputs do not match its family."""


def is_vector_output(output: np.ndarray) -> bool:
    """Whether the shape is (N, D), with any number of trailing dimensions of size 1."""
    return output.ndim >= 2 and output[0].size == output.shape[1]


def build_embedder_head(probe: Probe) -> Head | None:
    return Head(L2_NORMALIZE, {}) if is_vector_output(probe.outputs[0]) else None


def build_yolox_head(probe: Probe) -> Head | None:
    raw, cells = probe.outputs[0], probe.cells
    if raw.ndim != 3 or raw.shape[1] != len(cells) or raw.shape[2] < 6:
        return None
    decode = DECODE_PIXELS if raw[0, :, 0].max() > probe.width / 2 else DECODE_YOLOX_GRID
    constants = {"cells": cells[:, :2], "strides": cells[:, 2:], "person": np.array(5, np.int64)}
    return Head(f"{READ_ROWS} {decode} {TO_CORNERS} {OBJECTNESS_TIMES_CLASS_SCORE}", constants)


def build_ultralytics_head(probe: Probe) -> Head | None:
    """Mask coefficients and keypoints follow the boxes and scores, and are ignored."""
    raw, cell_count = probe.outputs[0], len(probe.cells)
    if raw.ndim != 3 or min(raw.shape[1:]) < 5:
        return None
    if probe.metadata.get("task") == "obb":
        raise UsageError("this detector outputs oriented boxes, and reidkit needs axis-aligned ones")
    person_class, (_, row_count, column_count) = _find_person_class(probe.metadata.get("names")), raw.shape
    if row_count == 3 * cell_count:  # YOLOv5: three anchors per cell
        nodes = f"{READ_ROWS} {DECODE_PIXELS} {TO_CORNERS} {OBJECTNESS_TIMES_CLASS_SCORE}"
        return Head(nodes, {"person": np.array(5 + person_class, np.int64)})
    if row_count < column_count and column_count >= cell_count:  # YOLOv8 and later: one column per box
        nodes = f"{READ_COLUMNS} {DECODE_PIXELS} {TO_CORNERS} {CLASS_SCORE}"
        return Head(nodes, {"person": np.array(4 + person_class, np.int64)})
    if row_count == cell_count:
        return None
    has_class = column_count >= 6 and (raw[..., 5] % 1 == 0).all()
    constants = {"person": np.array(person_class, np.float32) if has_class else np.array(4 + person_class, np.int64)}
    if 0 < np.abs(raw[..., :4]).max() < 2:  # RT-DETR: centres and sizes from 0 to 1
        scores = SCORE_AND_CLASS if has_class else CLASS_SCORE
        return Head(f"{READ_ROWS} {DECODE_NORMALIZED} {TO_CORNERS} {scores}", constants)
    # YOLOv10, YOLO26 and exports with NMS: corners, score and class
    corners = "boxes = Gather<axis=2>(rows, box_indices)"
    return Head(f"{READ_ROWS} {corners} {SCORE_AND_CLASS}", constants) if has_class else None


def build_rt_detr_head(probe: Probe) -> Head | None:
    """Labels, corners in pixels, and scores. The person class is 0 for COCO, and 1 for Objects365."""
    if [output.ndim for output in probe.outputs[:3]] != [2, 3, 2]:
        return None
    labels, _, scores = probe.outputs[:3]
    person_class = max((0, 1), key=lambda label: (scores[labels == label] ** 4).sum())
    nodes = f"class = Identity(raw0) boxes = Identity(raw1) score = Identity(raw2) {MASK_OTHER_CLASSES}"
    return Head(nodes, {"person": np.array(person_class, np.float32)})


def build_rf_detr_head(probe: Probe) -> Head | None:
    """Centres and sizes from 0 to 1, and logits. The person class is 1 for COCO, and may be 0 after fine-tuning."""
    if [output.ndim for output in probe.outputs[:2]] != [3, 3] or probe.outputs[0].shape[2] != 4:
        return None
    person_class = probe.outputs[1][..., :2].max(axis=(0, 1)).argmax()
    scores = "logit = Gather<axis=2>(raw1, person) scores = Sigmoid(logit)"
    return Head(f"{READ_ROWS} {DECODE_NORMALIZED} {TO_CORNERS} {scores}", {"person": np.array(person_class, np.int64)})


def _find_person_class(class_names: str | None) -> int:
    """`class_names` is the literal of a dictionary by class index, or in older files of a list."""
    if class_names is None:
        return 0
    try:
        parsed = ast.literal_eval(class_names)
        classes = dict(parsed) if isinstance(parsed, dict) else dict(enumerate(parsed))
    except (ValueError, SyntaxError, TypeError):
        raise UsageError("this detector's metadata entry 'names' is not a list or dictionary of classes") from None
    for index, name in classes.items():
        if len(classes) == 1 or str(name).lower() in ("person", "pedestrian"):
            return int(index)
    raise UsageError("this detector has no class named 'person'")
