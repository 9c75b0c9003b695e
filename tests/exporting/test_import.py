"""Wrapping other projects' files. These synthetic models recognise nobody, so the sample check is skipped."""

import numpy as np
import onnx
import pytest
from runtime import tiny

import reidkit
from reidkit.errors import ReidkitError, UsageError
from reidkit.runtime.onnx_runner import OnnxRunner

CELL_COUNT = 8 * 8 + 4 * 4 + 2 * 2
"""Of a 64x64 input, at strides 8, 16 and 32."""
BOX, LOG_2 = [28, 12, 16, 16], np.log(2)


def import_graph(directory, model, family, **options):
    onnx.save(model, directory / "source.onnx")
    reidkit.import_model(directory / "source.onnx", family, directory / "imported.onnx", skip_check=True, **options)
    return OnnxRunner(directory / "imported.onnx")


def make_embedder(shape="N, 3, 8, 4", flatten="flat = Flatten(x)", **weights):
    body = f"{flatten} y = MatMul(flat, w)"
    return tiny.build_graph(
        f"(float[{shape}] x) => (float[?, 16] y)", body, 11, w=tiny.sample_normal(0, 96, 16), **weights
    )


def make_detector(rows, gain, **metadata):
    """Outputs `rows`, plus `gain` times the mean of the input's first channel."""
    model = tiny.build_graph(
        f"(float[1, 3, 64, 64] x) => (float[1, {rows.shape[0]}, {rows.shape[1]}] y)",
        """channel = Gather<axis=1>(x, zero) mean = ReduceMean<axes=[1, 2]>(channel) scaled = Mul(mean, gain)
        y = Add(scaled, rows)""",
        11,
        zero=np.array(0),
        gain=gain.astype(np.float32),
        rows=rows.astype(np.float32),
    )
    onnx.helper.set_model_props(model, metadata)
    return model


def make_unrolled_detector(batch_size, unrolled_count):
    """Detects one person in each of the first `unrolled_count` images of a batch, and nobody in the others."""
    return tiny.build_graph(
        f"(float[{batch_size}, 3, 64, 64] x) => (float[{batch_size}, 30, 6] y)",
        """means = ReduceMean<axes=[2, 3], keepdims=0>(x) red = Gather<axis=1>(means, red_index) ones = Sign(red)
        position = CumSum(ones, zero) is_unrolled = Less(position, limit) flags = Cast<to=1>(is_unrolled)
        mask = Unsqueeze<axes=[2]>(flags) y = Mul(mask, rows)""",
        11,
        red_index=np.array([0]),
        zero=np.array(0),
        limit=np.float32(unrolled_count + 0.5),
        rows=np.tile(np.float32([20, 4, 36, 20, 0.9, 0]), (30, 1)),
    )


@pytest.mark.parametrize("family", ["torchreid", "fast-reid"])
@pytest.mark.parametrize(
    ("model", "options", "fixed_batch"),
    [
        (make_embedder(), {}, None),
        (make_embedder("N, 3, H, W"), {"size": (8, 4)}, None),
        (make_embedder("1, 3, 8, 4", "flat = Reshape(x, s)", s=np.array([1, -1])), {}, None),
        (make_embedder("2, 3, 8, 4", "f = Flatten(x) flat = Add(f, z)", z=np.zeros((2, 96), np.float32)), {}, 2),
    ],
)
def test_embedders_get_the_preprocessing_of_their_family(tmp_path, family, model, options, fixed_batch):
    runner = import_graph(tmp_path, model, family, **options)
    images = tiny.make_images(5, runner.card)
    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225] if family == "torchreid" else images
    raw = pixels.transpose(0, 3, 1, 2).reshape(5, -1) @ tiny.sample_normal(0, 96, 16)
    np.testing.assert_allclose(runner(images)[0], raw / np.linalg.norm(raw, axis=1, keepdims=True), atol=1e-4)
    assert runner.fixed_batch == fixed_batch and runner.card.calibration


DETECTOR_CASES = {
    "yolox": ("yolox", CELL_COUNT, [0.5, 0.5, LOG_2, LOG_2, 0.5, 0, 0.9], 5, {}, 0.5 * 0.8),
    "yolox-decoded": ("yolox", CELL_COUNT, [*BOX, 0.5, 0, 0.9], 5, {}, 0.5 * 0.8),
    "v8": ("ultralytics", CELL_COUNT, [*BOX, 0.9, 0], 5, {"names": "{0: 'car', 1: 'person'}"}, 0.2),
    "v8-one-class": ("ultralytics", CELL_COUNT, [*BOX, 0], 4, {"names": "{0: 'worker'}"}, 0.2),
    "v5": ("ultralytics", 3 * CELL_COUNT, [*BOX, 0.5, 0, 0.9], 5, {}, 0.5 * 0.2),
    "v5-list": ("ultralytics", 3 * CELL_COUNT, [*BOX, 0.5, 0.9, 0], 6, {"names": "['car', 'person']"}, 0.5 * 0.2),
    "end-to-end": ("ultralytics", 30, [20, 4, 36, 20, 0, 0], 4, {}, 0.2),
    "pose": ("ultralytics", 30, [20, 4, 36, 20, 0, 0, *[0.7] * 51], 4, {"task": "pose"}, 0.2),
    "rt-detr": ("ultralytics", 30, [*np.divide(BOX, 64), 0, 0], 4, {}, 0.2),
    "rt-detr-old": ("ultralytics", 30, [*np.divide(BOX, 64), 0.9, 0.1], 5, {"names": "['car', 'person']"}, 0.3),
}


@pytest.mark.parametrize("case", DETECTOR_CASES)
def test_detectors_output_person_boxes_in_pixels(tmp_path, case):
    family, row_count, row, score_column, metadata, expected_score = DETECTOR_CASES[case]
    rows, gain = np.zeros((row_count, len(row))), np.zeros((row_count, len(row)))
    rows[11] = row  # At stride 8, the fourth cell of the second row.
    rows[12, :4] = 60 if row[0] > 1 else 0
    gain[11, score_column] = 1 / 255 if family == "yolox" else 1
    if row_count == CELL_COUNT and metadata:
        rows, gain = rows.T, gain.T
    runner = import_graph(tmp_path, make_detector(rows, gain, **metadata), family)
    boxes, scores = runner(np.full((3, 64, 64, 3), [51, 0, 204], np.uint8))  # Red 0.2, blue 0.8.
    np.testing.assert_allclose(boxes[:, 11], [[20, 4, 36, 20]] * 3, atol=1e-3)
    np.testing.assert_allclose(scores, np.tile(expected_score * np.eye(row_count)[11], (3, 1)), atol=1e-4)


@pytest.mark.parametrize(("family", "person_class"), [("rt-detr", 0), ("d-fine", 1)])
def test_detector_with_a_size_input_outputs_boxes_in_pixels(tmp_path, family, person_class):
    model = tiny.build_graph(
        "(float[N, 3, 32, 64] x, int64[N, 2] sizes) => (int64[N, 2] labels, float[N, 2, 4] boxes, float[N, 2] scores)",
        """repeated = Concat<axis=1>(sizes, sizes) floats = Cast<to=1>(repeated) scale = Unsqueeze<axes=[1]>(floats)
        boxes = Mul(scale, normalized_boxes) zeros = Mul(sizes, zero) labels = Add(zeros, classes)
        float_zeros = Cast<to=1>(zeros) scores = Add(float_zeros, confidences)""",
        11,
        normalized_boxes=np.float32([[0.25, 0.25, 0.5, 1], [0, 0, 1, 1]]),
        zero=np.array(0),
        classes=np.array([person_class, 7]),
        confidences=np.float32([0.9, 0.8]),
    )
    boxes, scores = (runner := import_graph(tmp_path, model, family))(tiny.make_images(3, runner.card))
    np.testing.assert_allclose(boxes[:, 0], [[16, 8, 32, 32]] * 3)
    np.testing.assert_allclose(scores, [[0.9, 0]] * 3)


def test_rf_detr_gets_standardised_pixels_and_outputs_logits(tmp_path):
    model = tiny.build_graph(
        "(float[1, 3, 64, 64] x) => (float[1, 1, 4] dets, float[1, 1, 3] labels)",
        """channel = Gather<axis=1>(x, zero) mean = ReduceMean<axes=[1, 2]>(channel) labels = Add(mean, bias)
        dets = Identity(box)""",
        11,
        zero=np.array(0),
        bias=np.float32([[[-9, 2, 5]]]),
        box=np.float32([[np.divide(BOX, 64)]]),
    )
    boxes, scores = import_graph(tmp_path, model, "rf-detr")(np.full((2, 64, 64, 3), 51, np.uint8))
    np.testing.assert_allclose(boxes[:, 0], [[20, 4, 36, 20]] * 2)
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-2 - (0.2 - 0.485) / 0.229)), rtol=1e-4)


@pytest.mark.parametrize(("unrolled_count", "fixed_batch"), [(1, 1), (4, 1), (16, 1), (31, 1), (32, None)])
def test_unrolled_batch_loop_never_gets_more_images_than_it_covers(tmp_path, unrolled_count, fixed_batch):
    runner = import_graph(tmp_path, make_unrolled_detector("N", unrolled_count), "ultralytics")
    assert runner.fixed_batch == fixed_batch
    assert runner(np.full((32, 64, 64, 3), 9, np.uint8))[1].min() > 0.8


def test_fixed_batch_whose_output_depends_on_the_index_is_refused(tmp_path):
    with pytest.raises(UsageError, match="index in the batch"):
        import_graph(tmp_path, make_unrolled_detector(2, 1), "ultralytics")


def test_unsorted_fp16_graph_with_float32_io_is_sorted_and_recorded_as_fp16(tmp_path):
    """ONNX Runtime's FP16 converter appends its Cast nodes after their consumers."""
    model = tiny.build_graph(
        "(float[N, 3, 8, 4] x) => (float[N, 16] y)",
        "flat = Flatten(x16) y16 = MatMul(flat, w) y = Cast<to=1>(y16) x16 = Cast<to=10>(x)",
        w=tiny.sample_normal(0, 96, 16).astype(np.float16),
    )
    assert import_graph(tmp_path, model, "torchreid").card.precision == "fp16"
    reidkit.export(tmp_path / "imported.onnx", tmp_path / "exported.onnx", precision="fp16")
    for name in ("imported.onnx", "exported.onnx"):
        onnx.checker.check_model(tmp_path / name, full_check=True)


def make_classifier(outputs, class_count=2, body=""):
    """Has the tensors `pooled` (16 features) and `linear` (their logits), and outputs those in `outputs`."""
    return tiny.build_graph(
        f"(float[N, 3, 8, 4] x) => ({', '.join(f'float[N, ?] {name}' for name in outputs)})",
        f"flat = Flatten(x) pooled = MatMul(flat, w) neck = Relu(pooled) linear = MatMul(neck, classes) {body}",
        w=tiny.sample_normal(0, 96, 16),
        classes=tiny.sample_normal(1, 16, class_count),
    )


@pytest.mark.parametrize(
    ("model", "output_name", "expected_length"),
    [
        (make_classifier(["linear", "pooled"]), None, 16),
        (make_classifier(["pooled", "linear"]), None, 16),
        (make_classifier(["linear", "pooled"], 500), None, 16),
        (make_classifier(["embedding", "pooled"], 8, "embedding = Identity(linear)"), None, 8),
        (make_classifier(["linear", "pooled"]), "linear", 2),
        (make_classifier(["linear"], 751), "linear", 751),
    ],
)
def test_feature_output_is_selected_and_not_the_logits(tmp_path, model, output_name, expected_length):
    runner = import_graph(tmp_path, model, "torchreid", output_name=output_name)
    assert runner(tiny.make_images(1, runner.card))[0].shape == (1, expected_length)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_classifier(["logits"], 9, "logits = Identity(linear)"), "named like logits"),
        (make_classifier(["y"], 9, "y = Softmax(linear)"), "softmax"),
        (make_classifier(["linear"], 751), "classes in Market-1501"),
    ],
)
def test_model_that_outputs_only_logits_is_refused(tmp_path, model, message):
    with pytest.raises(UsageError, match=message):
        import_graph(tmp_path, model, "torchreid")


def test_terms_are_stored_in_the_card(tmp_path):
    assert import_graph(tmp_path, make_embedder(), "torchreid").card.terms == "not stated"
    assert import_graph(tmp_path, make_embedder(), "torchreid", terms="MIT").card.terms == "MIT"


def test_file_of_another_family_or_format_is_refused(tmp_path):
    rows = np.zeros((CELL_COUNT, 7))
    for message, model, family, options in [
        ("check --as", make_embedder(), "yolox", {}),
        ("check --as", make_detector(rows, rows), "torchreid", {}),
        ("check --as", make_detector(rows, rows), "ultralytics", {}),
        ("check --as", make_detector(rows.T, rows.T), "yolox", {}),
        ("outside 0 to 1", make_detector(rows + 3, rows), "yolox", {}),
        ("NaN", make_embedder(flatten="f = Flatten(x) flat = Sqrt(f)"), "torchreid", {}),
        ("use --as torchreid", make_embedder(), "omz", {}),
        ("no class named", make_detector(rows.T, rows.T, names="{0: 'car', 1: 'bus'}"), "ultralytics", {}),
        ("already a reidkit model", onnx.load_from_string(tiny.build_embedder()), "torchreid", {}),
        ("choose from y", make_embedder(), "torchreid", {"output_name": "z"}),
        ("applies to embedders", make_detector(rows, rows), "yolox", {"output_name": "y"}),
    ]:
        with pytest.raises(UsageError, match=message):
            import_graph(tmp_path, model, family, **options)
    for content, message in (
        (b"", "cannot be read as an ONNX model"),
        (b"PK\x03\x04 weights", "export it to ONNX first"),
        (make_embedder(flatten="flat = Add(x, y)").SerializeToString(), "cycle"),
    ):
        (tmp_path / "source.onnx").write_bytes(content)
        with pytest.raises(ReidkitError, match=message):
            reidkit.import_model(tmp_path / "source.onnx", "yolox", tmp_path / "imported.onnx")
    assert not (tmp_path / "imported.onnx").exists()
