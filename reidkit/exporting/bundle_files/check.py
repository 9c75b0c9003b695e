"""Check that a runtime gives this bundle's expected outputs. Exits with status 1 if it does not.

Needs numpy and opencv-python, and onnxruntime for that runtime.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import cv2
import numpy as np

BUNDLE_DIRECTORY = Path(__file__).parent


def preprocess_image(path: Path, manifest: dict) -> np.ndarray:
    """The resize rule, which every client must follow."""
    image = cv2.cvtColor(np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)
    height, width = manifest["height"], manifest["width"]
    padded = np.full((height, width, 3), manifest["padding"], np.uint8)
    if manifest["kind"] == "detector":
        scale = min(height / image.shape[0], width / image.shape[1])
        height, width = round(image.shape[0] * scale), round(image.shape[1] * scale)
    is_shrinking = image.shape[0] >= 2 * height or image.shape[1] >= 2 * width
    interpolation = cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR
    padded[:height, :width] = cv2.resize(image, (width, height), interpolation=interpolation)
    return padded.transpose(2, 0, 1).astype(np.float32) if manifest["input_layout"] == "float-nchw" else padded


def run_model(batch: np.ndarray, manifest: dict, arguments: argparse.Namespace) -> dict[str, np.ndarray]:
    names = ["vectors"] if manifest["kind"] == "embedder" else ["boxes", "scores"]
    if arguments.triton:
        datatype = "UINT8" if batch.dtype == np.uint8 else "FP32"
        tensor = {"name": "images", "shape": batch.shape, "datatype": datatype, "data": batch.ravel().tolist()}
        url = f"{arguments.triton.rstrip('/')}/v2/models/{manifest['triton_name']}/infer"
        request = Request(url, json.dumps({"inputs": [tensor]}).encode(), {"Content-Type": "application/json"})
        with urlopen(request, timeout=120) as response:
            outputs = json.load(response)["outputs"]
        return {output["name"]: np.reshape(output["data"], output["shape"]) for output in outputs}
    content = (BUNDLE_DIRECTORY / "model.onnx").read_bytes()
    if arguments.runtime == "opencv":
        network = cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8))
        network.setInput(batch)
        return dict(zip(names, network.forward(names), strict=True))
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=[arguments.provider])
    if arguments.provider not in session.get_providers():
        sys.exit(f"FAILED: ONNX Runtime cannot load {arguments.provider}")
    return dict(zip(names, session.run(names, {"images": batch}), strict=True))


def compare_outputs(actual: dict, expected: dict, manifest: dict) -> tuple[bool, str]:
    if manifest["kind"] == "embedder":
        cosine = 1 - np.square(actual["vectors"] - expected["vectors"]).sum() / 2  # also detects a wrong length
        return bool(cosine >= manifest["min_cosine"]), f"cosine {cosine:.5f}"
    boxes, expected_boxes = actual["boxes"][None], np.array(expected["boxes"])[:, None]
    sides = np.minimum(boxes[..., 2:], expected_boxes[..., 2:]) - np.maximum(boxes[..., :2], expected_boxes[..., :2])
    intersection = (sides + 1).clip(0).prod(axis=2)
    areas = sum((corners[..., 2:] - corners[..., :2] + 1).prod(axis=2) for corners in (boxes, expected_boxes))
    differences = np.abs(actual["scores"] - np.array(expected["scores"])[:, None])
    is_match = intersection >= manifest["min_iou"] * (areas - intersection)
    is_found = (is_match & (differences <= manifest["max_score_difference"])).any(axis=1)
    has_no_extra_box = actual["scores"].max() <= max(expected["scores"]) + manifest["max_score_difference"]
    return bool(is_found.all() and has_no_extra_box), f"{is_found.sum()} of {len(is_found)} boxes"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", choices=["onnxruntime", "opencv"], default="onnxruntime")
    parser.add_argument("--provider", default="CPUExecutionProvider", help="ONNX Runtime's execution provider")
    parser.add_argument("--triton", metavar="URL", help="check a Triton server instead, as in http://localhost:8000")
    arguments = parser.parse_args()
    manifest = json.loads((BUNDLE_DIRECTORY / "test" / "expected.json").read_text())
    names, batch_size, failure_count = list(manifest["images"]), manifest["fixed_batch_size"] or 2, 0
    images = np.stack([preprocess_image(BUNDLE_DIRECTORY / "test" / name, manifest) for name in names])
    for start in range(0, len(names), batch_size):
        outputs = run_model(images.take(range(start, start + batch_size), axis=0, mode="wrap"), manifest, arguments)
        for index, name in enumerate(names[start : start + batch_size]):
            actual = {key: output[index] for key, output in outputs.items()}
            has_passed, details = compare_outputs(actual, manifest["images"][name], manifest)
            failure_count += not has_passed
            print(f"{'passed' if has_passed else 'FAILED'}  {name}: {details}")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
