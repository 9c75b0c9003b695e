"""A handover bundle: a model with settings for Triton and DeepStream, its card, and an installation check."""

import hashlib
import json
import logging
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
import onnx

from reidkit.errors import ReidkitError, UsageError
from reidkit.evaluation.ranking import iterate_similarities
from reidkit.evaluation.verification import PairScores
from reidkit.exporting.accuracy import list_thresholds
from reidkit.exporting.card_text import list_card_fields
from reidkit.exporting.graph import get_fixed_batch_size, read_card
from reidkit.exporting.samples import embed_samples, list_bundled_crops, list_bundled_images
from reidkit.files import write_atomically
from reidkit.media.photo import read_photo, resize_image
from reidkit.runtime import parity
from reidkit.runtime.card import OUTPUTS, PADDING, PLANAR_LAYOUT, ModelCard
from reidkit.runtime.input_layout import convert_input_layout
from reidkit.runtime.runner import Runner
from reidkit.tracking import parameters

log = logging.getLogger(__name__)

TEMPLATE_DIRECTORY = Path(__file__).with_name("bundle_files")
MANIFEST = "test/expected.json"
TOP_LEVEL_NAMES = ("README.md", "card.json", "check.py", "model.onnx", "deepstream", "test", "triton")
TEST_FRAME_COUNT = 2
CHECK_TIMEOUT_S = 600


def validate_bundle_directory(directory: Path) -> None:
    """Only an earlier bundle's files may be replaced."""
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"{directory}: --bundle must be a directory")
    existing_names = [name for name in TOP_LEVEL_NAMES if (directory / name).exists()]
    if existing_names and not (directory / MANIFEST).is_file():
        raise UsageError(
            f"{directory}: is not a bundle, and its {existing_names[0]} would be replaced; change --bundle"
        )


def write_bundle(directory: Path, content: bytes, runner: Runner, name: str, max_batch_size: int) -> None:
    """`content` is the model file, which `runner` runs. `name` becomes the model's name in Triton."""
    model = onnx.load_from_string(content)
    card, fixed_batch_size = read_card(model, name), get_fixed_batch_size(model)
    planar_content = convert_input_layout(model, PLANAR_LAYOUT).SerializeToString()
    test_images = _load_test_images(card)
    outputs = runner(np.stack([_fit_image(image, card) for image in test_images.values()]))
    context: dict[str, Any] = {
        "card": card,
        "name": re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-") or card.kind,
        "is_planar": card.input_layout == PLANAR_LAYOUT,
        "is_dynamic": fixed_batch_size is None,
        "batch_size": fixed_batch_size or max_batch_size,
        "output_shapes": {key: list(output.shape[1:]) for key, output in zip(OUTPUTS[card.kind], outputs, strict=True)},
        # DeepStream names its cached engine after the ONNX file, so the hash keeps it from loading a stale engine.
        "planar_file": f"model-{hashlib.sha256(planar_content).hexdigest()[:8]}.onnx",
        # The tracker makes every batch dynamic, and builds INT8 only from a calibration table.
        "has_tracker": card.kind == "embedder" and fixed_batch_size is None and card.precision != "int8",
        "min_score": parameters.CONFIDENT_SCORE,
        "max_overlap": parameters.NMS_IOU,
    }
    files = {
        MANIFEST: json.dumps(_build_manifest(context, list(test_images), outputs)).encode(),
        "model.onnx": content,
        "card.json": card.to_json().encode(),
        "check.py": (TEMPLATE_DIRECTORY / "check.py").read_bytes(),
        f"triton/{context['name']}/1/model.onnx": content,
        f"triton/{context['name']}/config.pbtxt": _render_template("config.pbtxt", context),
        f"deepstream/{context['planar_file']}": planar_content,
        "deepstream/nvinfer.txt": _render_template("nvinfer.txt", context),
    }
    if context["has_tracker"]:
        files["deepstream/tracker_reid.yml"] = _render_template("tracker_reid.yml", context)
    if card.kind == "detector":
        files["deepstream/parse_boxes.cpp"] = (TEMPLATE_DIRECTORY / "parse_boxes.cpp").read_bytes()
    for image_name, image in test_images.items():
        files[f"test/{image_name}"] = cv2.imencode(".png", image[..., ::-1])[1].tobytes()
    _replace_files(directory, files)

    if not _run_check(directory, "onnxruntime"):
        raise ReidkitError(f"{directory}: the bundle fails its own check; run 'python check.py' there for details")
    context["passes_opencv"], context["opencv_version"] = _run_check(directory, "opencv"), cv2.__version__
    if not context["passes_opencv"]:
        log.warning("OpenCV %s does not run this model correctly, and the bundle's README says so", cv2.__version__)
    context["fields"] = [(label, " ".join(text.split())) for label, text in list_card_fields(card)]
    has_thresholds = any(entry.get("thresholds") for entry in card.accuracy.values())
    context["sample_thresholds"] = [] if card.kind == "detector" or has_thresholds else _measure_thresholds(runner)
    _write_file(directory / "README.md", _render_template("README.md", context))


def _load_test_images(card: ModelCard) -> dict[str, np.ndarray]:
    """Always bundled samples, so that none of the user's images is handed over.

    An embedder gets a frame too, which is large enough to need the resize rule's other interpolation.
    """
    paths = list_bundled_images("detector")[:TEST_FRAME_COUNT]
    if card.kind == "embedder":
        paths = [*{crop.person: crop.path for crop in list_bundled_crops()}.values(), paths[0]]
    return {f"{path.stem}.png": read_photo(path) for path in paths}


def _fit_image(image: np.ndarray, card: ModelCard) -> np.ndarray:
    if card.kind == "embedder":
        return resize_image(image, card.height, card.width)
    scale = min(card.height / image.shape[0], card.width / image.shape[1])
    height, width = (round(size * scale) for size in image.shape[:2])
    padded = np.full((card.height, card.width, 3), PADDING, np.uint8)
    padded[:height, :width] = resize_image(image, height, width)
    return padded


def _build_manifest(context: dict[str, Any], image_names: list[str], outputs: list[np.ndarray]) -> dict[str, Any]:
    """What check.py reads. Its tolerances are at least those of FP16, which a GPU runtime may use for any model."""
    card = context["card"]
    precision = "int8" if card.precision == "int8" else "fp16"
    expected = {}
    for image_name, *image_outputs in zip(image_names, *outputs, strict=True):
        if card.kind == "detector":
            scores = image_outputs[1]
            indices = np.argsort(-scores)[: np.clip((scores >= parity.MIN_CONFIDENT_SCORE).sum(), 1, parity.MAX_BOXES)]
            image_outputs = [output[indices] for output in image_outputs]
        rounded = (output.astype(float).round(6).tolist() for output in image_outputs)
        expected[image_name] = dict(zip(OUTPUTS[card.kind], rounded, strict=True))
    return {
        "triton_name": context["name"],
        "kind": card.kind,
        "height": card.height,
        "width": card.width,
        "padding": PADDING,
        "fixed_batch_size": None if context["is_dynamic"] else context["batch_size"],
        "input_layout": card.input_layout,
        "min_cosine": parity.MIN_COSINE[precision],
        "min_iou": parity.MIN_IOU[precision],
        "max_score_difference": parity.MAX_SCORE_GAP[precision],
        "images": expected,
    }


def _measure_thresholds(embedder: Runner) -> list[dict[str, float]]:
    crops, pair_scores = list_bundled_crops(), PairScores()
    vectors = embed_samples(embedder, crops)
    pair_scores.add(iterate_similarities(vectors, vectors), crops, crops)
    return list_thresholds(pair_scores)


def _render_template(name: str, context: dict[str, Any]) -> bytes:
    text = (TEMPLATE_DIRECTORY / f"{name}.j2").read_text("utf-8")
    template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    return template.render(context).encode()


def _replace_files(directory: Path, files: dict[str, bytes]) -> None:
    """Write `files`, and delete those that only an earlier bundle had. Files that the user added stay."""
    patterns = ("deepstream/model-????????.onnx", "deepstream/tracker_reid.yml", "deepstream/parse_boxes.cpp")
    for path in [path for pattern in patterns for path in directory.glob(pattern)]:
        path.unlink()
    for relative_path, content in files.items():
        _write_file(directory / relative_path, content)


def _write_file(path: Path, content: bytes) -> None:
    with write_atomically(path) as partial_path:
        partial_path.write_bytes(content)


def _run_check(directory: Path, runtime: str) -> bool:
    """Runs in another process, since OpenCV can crash on a graph that it does not support."""
    command = [sys.executable, str(directory.absolute() / "check.py"), "--runtime", runtime]
    try:
        return subprocess.run(command, capture_output=True, timeout=CHECK_TIMEOUT_S).returncode == 0
    except subprocess.TimeoutExpired:
        return False
