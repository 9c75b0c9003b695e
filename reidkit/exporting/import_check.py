"""Checking on the bundled samples that an imported model works as its family was read."""

import json
import logging

import numpy as np

from reidkit.errors import UsageError
from reidkit.evaluation.detection import score_detector
from reidkit.evaluation.ranking import score_vectors
from reidkit.exporting.foreign import ForeignModel
from reidkit.exporting.samples import SAMPLES_DIRECTORY, embed_samples, list_bundled_crops, list_bundled_images
from reidkit.media.photo import read_photo
from reidkit.runtime.runner import Runner

log = logging.getLogger(__name__)

MIN_MAP = 70
"""On the bundled crops, raw pixels and misread embedders reach 57, and the weakest correctly read embedder 86."""
MAX_MAP_DEFICIT = 10
"""How far the stated family's preprocessing may score below another family's."""
MIN_AP50 = 40
ONNX_EMBEDDER_FAMILIES = ("torchreid", "fast-reid")
"""Their files have the same inputs and outputs, so only accuracy distinguishes them."""
OVERRIDE_HINT = "if it was trained for very different images, such as thermal or overhead views, add --skip-check"


def check_import(source: ForeignModel) -> None:
    """Raise a UsageError unless `source` detects, or distinguishes, the people in the bundled samples."""
    if source.card.kind == "detector":
        _check_detector(source)
    else:
        _check_embedder(source)


def _check_embedder(source: ForeignModel) -> None:
    family_name = source.family_name
    candidates = ONNX_EMBEDDER_FAMILIES if family_name in ONNX_EMBEDDER_FAMILIES else (family_name,)
    scores = {name: _measure_map(source.open_runner(name)) for name in candidates}
    score, best_name = scores[family_name], max(scores, key=lambda name: scores[name] or 0)
    best_score = scores[best_name] or 0
    prefix = f"{source.path}: read as {family_name},"
    result = "its vectors hold NaN or infinity" if score is None else f"its mAP on the sample crops is {score:.0f}"
    if best_score >= MIN_MAP and (score or 0) < max(MIN_MAP, best_score - MAX_MAP_DEFICIT):
        raise UsageError(f"{prefix} {result}, whereas as {best_name} its mAP is {best_score:.0f}; use --as {best_name}")
    if score is None:
        raise UsageError(f"{prefix} {result}; export it again from its own project")
    if score < MIN_MAP:
        raise UsageError(
            f"{prefix} it cannot tell people apart: {result}, and the minimum is {MIN_MAP}; "
            f"check --as, --size and --output; {OVERRIDE_HINT}"
        )
    log.info("mAP %.1f on the bundled sample crops", score)


def _measure_map(embedder: Runner) -> float | None:
    """The mAP of each bundled crop as a query against the others, or None if a vector is not finite."""
    crops = list_bundled_crops()
    vectors = embed_samples(embedder, crops)
    return score_vectors(vectors, vectors, crops, crops)["mAP"] if np.isfinite(vectors).all() else None


def _check_detector(source: ForeignModel) -> None:
    true_boxes = json.loads((SAMPLES_DIRECTORY / "frame-boxes.json").read_text())
    scenes = [(read_photo(path), np.array(true_boxes[path.name], float)) for path in list_bundled_images("detector")]
    ap50 = score_detector(source.open_runner(source.family_name), scenes)
    if ap50 < MIN_AP50:
        raise UsageError(
            f"{source.path}: read as {source.family_name}, it does not find the people in the sample frames: "
            f"its AP50 is {ap50:.0f}, and the minimum is {MIN_AP50}; check --as; {OVERRIDE_HINT}"
        )
    log.info("AP50 %.1f on the bundled sample frames", ap50)
