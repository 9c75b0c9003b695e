"""Graph rewrites: sorting, shape folding, and the input layout."""

import random

import numpy as np
import onnx
import pytest
from exporting.opencv_runner import assert_opencv_parity
from runtime import tiny

import reidkit
from reidkit.exporting.fp16 import to_fp16
from reidkit.exporting.graph import serialize_with_card, sort_nodes
from reidkit.exporting.static_shapes import fold_shapes
from reidkit.files import ASSETS
from reidkit.runtime.card import INPUT_LAYOUTS, ModelCard
from reidkit.runtime.input_layout import convert_input_layout
from reidkit.runtime.onnx_runner import OnnxRunner, start_session


def shuffle_nodes(model, seed):
    nodes = random.Random(seed).sample(list(model.graph.node), len(model.graph.node))
    model.graph.CopyFrom(
        onnx.helper.make_graph(nodes, "shuffled", model.graph.input, model.graph.output, model.graph.initializer)
    )
    return model


@pytest.mark.parametrize("seed", range(5))
def test_unsorted_graph_converts_to_fp16(tmp_path, seed):
    source = OnnxRunner(tiny.build_embedder())
    model, images = shuffle_nodes(onnx.load_from_string(tiny.build_embedder()), seed), tiny.make_images(4, source.card)
    converted = to_fp16(model, images)
    onnx.checker.check_model(converted, full_check=True)
    assert "third/fp16" in {tensor.name for tensor in converted.graph.initializer}
    np.testing.assert_allclose(OnnxRunner(converted.SerializeToString())(images)[0], source(images)[0], atol=0.01)
    onnx.save(model, tmp_path / "unsorted.onnx")
    reidkit.export(tmp_path / "unsorted.onnx", tmp_path / "fp16.onnx", precision="fp16")
    onnx.checker.check_model(tmp_path / "fp16.onnx", full_check=True)


def test_sorting_keeps_the_order_of_a_sorted_graph():
    model = onnx.load_from_string(tiny.build_detector())
    sort_nodes(model.graph)
    assert model.SerializeToString() == tiny.build_detector()


def test_tensors_that_only_a_subgraph_reads_are_kept():
    model = tiny.build_graph(
        "(uint8[N, 2, 2, 3] images) => (float[N, 4] vectors)",
        """branch = If(condition)<then_branch = a () => (float[N, 4] t) { t = Add(hidden, bias) },
            else_branch = b () => (float[N, 4] e) { e = Sub(hidden, bias) }>
        vectors = MatMul(branch, second)
        floats = Cast<to=1>(images) flat = Flatten(floats) hidden = MatMul(flat, first)""",
        condition=np.array(True),
        bias=tiny.sample_normal(0, 4),
        first=tiny.sample_normal(1, 12, 4, size=0.001),
        second=tiny.sample_normal(2, 4, 4),
    )
    card = ModelCard("embedder", "branching", 2, 2)
    images = tiny.make_images(3, card)
    sort_nodes(model.graph)
    converted = to_fp16(fold_shapes(model), images)
    onnx.checker.check_model(converted, full_check=True)
    actual, expected = (OnnxRunner(serialize_with_card(graph, card))(images)[0] for graph in (converted, model))
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_shape_that_depends_on_the_input_values_is_not_folded():
    model = tiny.build_graph(
        "(uint8[N, 2, 2, 3] images) => (float[?, 1] vectors)",
        """floats = Cast<to=1>(images) indices = NonZero(floats) count = Shape<start=1>(indices)
        shape = Concat<axis=0>(count, one) row = Gather(indices, zero) values = Cast<to=1>(row)
        vectors = Reshape(values, shape)""",
        one=np.array([1]),
        zero=np.array(0),
    )
    assert fold_shapes(model).graph.node == model.graph.node


@pytest.mark.parametrize("input_layout", INPUT_LAYOUTS)
@pytest.mark.parametrize("kind", ["embedder", "detector"])
def test_export_of_a_bundled_file_runs_in_opencv(tmp_path, kind, input_layout):
    reidkit.export(ASSETS / f"{kind}.onnx", tmp_path / "model.onnx", input_layout=input_layout)
    assert_opencv_parity(tmp_path / "model.onnx", OnnxRunner(ASSETS / f"{kind}.onnx"))


def test_planar_file_converts_and_keeps_its_layout_by_default(tmp_path):
    (tmp_path / "source.onnx").write_bytes(tiny.build_embedder())
    reidkit.export(tmp_path / "source.onnx", tmp_path / "planar.onnx", input_layout="float-nchw")
    for input_layout, expected_shape in ((None, [3, 32, 16]), ("uint8-nhwc", [32, 16, 3])):
        reidkit.export(tmp_path / "planar.onnx", tmp_path / "fp16.onnx", precision="fp16", input_layout=input_layout)
        assert start_session((tmp_path / "fp16.onnx").read_bytes(), "fp16").get_inputs()[0].shape[1:] == expected_shape
        assert reidkit.read_model_card(tmp_path / "fp16.onnx").input_layout == (input_layout or "float-nchw")


def make_interleaved_embedder():
    """It reads its input without a Transpose to NCHW."""
    model = tiny.build_graph(
        "(uint8[N, 4, 2, 3] images) => (float[N, 4] vectors)",
        "floats = Cast<to=1>(images) flat = Flatten(floats) vectors = MatMul(flat, w)",
        w=tiny.sample_normal(0, 24, 4),
    )
    return serialize_with_card(model, ModelCard("embedder", "interleaved", 4, 2))


@pytest.mark.parametrize(
    "content", [tiny.build_embedder(), tiny.build_detector(), make_interleaved_embedder()], ids=range(3)
)
def test_planar_input_gives_the_same_outputs_and_converts_back(content):
    source = OnnxRunner(content)
    images = tiny.make_images(3, source.card)
    planar = convert_input_layout(onnx.load_from_string(content), "float-nchw")
    onnx.checker.check_model(planar, full_check=True)
    session = start_session(planar.SerializeToString(), "planar")
    planar_outputs = session.run(None, {"images": images.transpose(0, 3, 1, 2).astype(np.float32)})
    restored = OnnxRunner(planar.SerializeToString())
    assert restored.card == source.card
    for expected, *outputs in zip(source(images), planar_outputs, restored(images), strict=True):
        np.testing.assert_allclose(outputs, [expected, expected], rtol=1e-5, atol=1e-5)
