"""Checking that a converted model's outputs equal its source's, within a tolerance for each precision."""

from dataclasses import dataclass

import numpy as np

from reidkit.runtime.runner import Runner

MIN_COSINE = {"fp32": 0.9999, "fp16": 0.999, "int8": 0.97}
MIN_IOU = {"fp32": 0.99, "fp16": 0.95, "int8": 0.8}
MAX_SCORE_GAP = {"fp32": 0.01, "fp16": 0.05, "int8": 0.2}
BATCH_SIZES = (1, 3, 8, 64)
MIN_CONFIDENT_SCORE, MIN_BOXES, MAX_BOXES = 0.3, 3, 100


@dataclass(frozen=True)
class ParityResult:
    """One row of the parity table."""

    device: str
    batch: int
    measures: dict[str, float]
    fault: str | None
    """The tolerance that was exceeded, if any."""


def check_parity(runner: Runner, images: np.ndarray, expected: list[np.ndarray], precision: str) -> list[ParityResult]:
    """Run all images at several batch sizes, and compare with the source's `expected` outputs."""
    results = []
    for batch in sorted({min(size, len(images)) for size in BATCH_SIZES}):
        parts = [runner(images[start : start + batch]) for start in range(0, len(images), batch)]
        actual = [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
        results.append(ParityResult(runner.device, batch, *compare_outputs(expected, actual, precision)))
    return results


def find_first_fault(results: list[ParityResult]) -> str | None:
    return next((f"{result.fault} at batch {result.batch}" for result in results if result.fault), None)


def compare_outputs(
    expected: list[np.ndarray], actual: list[np.ndarray], precision: str
) -> tuple[dict[str, float], str | None]:
    if [output.shape for output in actual] != [output.shape for output in expected]:
        return {}, "outputs of another shape"
    if not all(np.isfinite(output).all() for output in (*expected, *actual)):
        return {}, "outputs that are not finite"
    if len(expected) == 1:
        # Both should be of unit length; measuring by distance makes a wrong length count too.
        cosines = 1 - np.square(expected[0].astype(float) - actual[0]).sum(axis=1) / 2
        has_same_neighbour = _find_nearest(expected[0]) == _find_nearest(actual[0])
        measures = {
            "lowest cosine": cosines.min(),
            "mean cosine": cosines.mean(),
            "same neighbour": has_same_neighbour.mean(),
        }
        limits = {"lowest cosine": (MIN_COSINE[precision], 1.0)}
    else:
        ious, gaps = np.hstack([_pair_boxes(expected, actual), _pair_boxes(actual, expected)])
        measures = {"lowest overlap": ious.min(), "mean overlap": ious.mean(), "score gap": gaps.max()}
        limits = {"lowest overlap": (MIN_IOU[precision], 1.0), "score gap": (0.0, MAX_SCORE_GAP[precision])}
    violations = [
        f"{name} {measures[name]:.5f} (the limit in {precision} is {low or high})"
        for name, (low, high) in limits.items()
        if not low <= round(measures[name], 6) <= high
    ]
    return {name: float(value) for name, value in measures.items()}, ", ".join(violations) or None


def _find_nearest(vectors: np.ndarray) -> np.ndarray:
    return (vectors @ vectors.T - 3 * np.eye(len(vectors))).argmax(axis=1)


def _pair_boxes(outputs: list[np.ndarray], other_outputs: list[np.ndarray]) -> np.ndarray:
    """For each confident box in `outputs`, the IoU and score gap of its closest match in `other_outputs`."""
    pairs = []
    for boxes, scores, other_boxes, other_scores in zip(*outputs, *other_outputs, strict=True):
        top_indices = np.argsort(-scores)[: np.clip((scores >= MIN_CONFIDENT_SCORE).sum(), MIN_BOXES, MAX_BOXES)]
        a, b = boxes[top_indices, None].astype(float), other_boxes[None].astype(float)
        # Sides count both end pixels, so that two equal boxes without area still overlap fully.
        intersection = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(-1) + 1
        area_a, area_b = ((np.abs(side[..., 2:] - side[..., :2]) + 1).prod(axis=2) for side in (a, b))
        iou = intersection.prod(axis=2) / (area_a + area_b - intersection.prod(axis=2))
        iou[np.abs(a - b).max(axis=2) < 0.01] = 1
        gap = np.abs(scores[top_indices, None] - other_scores[None])
        matches = np.arange(len(top_indices)), (iou - gap).argmax(axis=1)
        pairs.append([iou[matches], gap[matches]])
    return np.hstack(pairs)
