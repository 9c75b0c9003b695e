"""`import --as omz`, on a small IR file with each kind of layer in Intel's models."""

from xml.etree import ElementTree

import numpy as np
import pytest
from runtime import tiny
from runtime.needs import require_dependency

import reidkit
from reidkit.errors import ReidkitError, UsageError
from reidkit.runtime.onnx_runner import OnnxRunner

MEAN, POINTWISE, DEPTHWISE, PROJECTION = (
    tiny.sample_normal(seed, *shape).astype(np.float16).astype(np.float32)
    for seed, shape in enumerate([(1, 3, 1, 1), (8, 3, 1, 1), (8, 1, 1, 2, 2), (5, 8)])
)
WINDOW = {"pads_begin": "0, 0", "pads_end": "0, 0", "auto_pad": "explicit"}
HALVING_WINDOW = WINDOW | {"strides": "2, 2", "kernel": "2, 2", "rounding_type": "floor"}


class IrWriter:
    def __init__(self):
        self.network = ElementTree.Element("net", version="11")
        self.layers, self.edges = (ElementTree.SubElement(self.network, name) for name in ("layers", "edges"))
        self.weights = b""

    def add_layer(self, layer_type, output_shape, *inputs, **attributes):
        """`inputs` are layer ids or arrays. Returns the layer's id."""
        input_ids = [value if isinstance(value, str) else self.add_constant(np.asarray(value)) for value in inputs]
        layer_id = str(len(self.layers))
        layer = ElementTree.SubElement(self.layers, "layer", id=layer_id, name=f"layer{layer_id}", type=layer_type)
        ElementTree.SubElement(layer, "data", attributes)
        port = ElementTree.SubElement(ElementTree.SubElement(layer, "output"), "port")
        for size in output_shape:
            ElementTree.SubElement(port, "dim").text = str(size)
        for index, input_id in enumerate(input_ids):
            self.edges.insert(0, ElementTree.Element("edge", {"from-layer": input_id, "to-layer": layer_id}))
            self.edges[0].set("to-port", str(index))
        return layer_id

    def add_constant(self, array):
        is_float = array.dtype.kind == "f"
        content = array.astype(np.float16 if is_float else np.int64).tobytes()
        location = {"offset": str(len(self.weights)), "size": str(len(content))}
        self.weights += content
        shape, element_type = ", ".join(map(str, array.shape)), "f16" if is_float else "i64"
        layer_id = self.add_layer("Const", array.shape, shape=shape, element_type=element_type, **location)
        return self.add_layer("Convert", array.shape, layer_id, destination_type="f32") if is_float else layer_id


@pytest.fixture
def xml_path(tmp_path):
    writer = IrWriter()
    add_layer = writer.add_layer
    x = add_layer("Gather", [1, 3, 16, 8], add_layer("Parameter", [1, 3, 16, 8]), [2, 1, 0], [1], batch_dims="0")
    x = add_layer("Subtract", [1, 3, 16, 8], x, MEAN)
    x = add_layer("MVN", [1, 3, 16, 8], x, [2, 3], eps="1e-5", normalize_variance="true", eps_mode="INSIDE_SQRT")
    x = add_layer("Convolution", [1, 8, 16, 8], x, POINTWISE, strides="1, 1", dilations="1, 1", **WINDOW)
    x = add_layer("MaxPool", [1, 8, 8, 4], add_layer("ReLU", [1, 8, 16, 8], x), **HALVING_WINDOW)
    x = add_layer("GroupConvolution", [1, 8, 4, 2], x, DEPTHWISE, strides="2, 2", **WINDOW)
    x = add_layer("AvgPool", [1, 8, 2, 1], x, **HALVING_WINDOW, **{"exclude-pad": "true"})
    pooled = add_layer("ReduceMean", [1, 8, 1, 1], x, [2, 3], keep_dims="true")
    gate = add_layer("Sigmoid", [1, 2, 4], add_layer("Reshape", [1, 2, 4], pooled, [0, 2, -1]))
    gate = add_layer("Reshape", [1, 8, 1, 1], gate, add_layer("ShapeOf", [4], pooled))
    x = add_layer("Reshape", [1, 8], add_layer("Multiply", [1, 8, 1, 1], pooled, gate), [0, -1])
    zeros = add_layer("MVN", [1, 8, 1], add_layer("Reshape", [1, 8, 1], x, [0, 8, 1]), [2], eps="1e-5")
    x = add_layer("Add", [1, 8], x, add_layer("Reshape", [1, 8], zeros, [0, 8]))
    x = add_layer("MatMul", [1, 5], x, PROJECTION, transpose_a="false", transpose_b="true")
    add_layer("Result", [], add_layer("PReLU", [1, 5], x, [[0.25]]))
    path = tmp_path / "person-reidentification-retail-0000.xml"
    ElementTree.ElementTree(writer.network).write(path)
    path.with_suffix(".bin").write_bytes(writer.weights)
    return path


def compute_expected_vectors(rgb_images):
    x = rgb_images.transpose(0, 3, 1, 2) - MEAN
    x = (x - x.mean((2, 3), keepdims=True)) / np.sqrt(x.var((2, 3), keepdims=True) + 1e-5)
    x = np.einsum("nchw,oc->nohw", x, POINTWISE[:, :, 0, 0]).clip(0).reshape(-1, 8, 8, 2, 4, 2).max((3, 5))
    pooled = np.einsum("nchiwj,cij->nchw", x.reshape(-1, 8, 4, 2, 2, 2), DEPTHWISE[:, 0, 0]).mean((2, 3))
    x = (pooled / (1 + np.exp(-pooled))) @ PROJECTION.T
    x = np.where(x > 0, x, 0.25 * x)
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def test_network_is_translated_at_its_own_size_with_a_dynamic_batch(xml_path, tmp_path):
    card = reidkit.import_model(xml_path, "omz", tmp_path / "imported.onnx", skip_check=True)
    runner, images = OnnxRunner(tmp_path / "imported.onnx"), tiny.make_images(5, card)
    assert (card.height, card.width, card.precision, runner.fixed_batch) == (16, 8, "fp32", None)
    np.testing.assert_allclose(runner(images)[0], compute_expected_vectors(images), atol=1e-4)
    assert card.terms.startswith("Apache-2.0")


def test_imported_model_builds_as_an_engine(xml_path, tmp_path):
    require_dependency("tensorrt_rtx")
    reidkit.import_model(xml_path, "omz", tmp_path / "imported.onnx", skip_check=True)
    assert reidkit.export(tmp_path / "imported.onnx", tmp_path / "model.onnx", trt=True).files[1].is_file()


def test_licence_is_assumed_only_for_intels_models(xml_path, tmp_path):
    xml_path.with_suffix(".bin").rename(tmp_path / "other.bin")
    card = reidkit.import_model(xml_path.rename(tmp_path / "other.xml"), "omz", tmp_path / "a.onnx", skip_check=True)
    assert card.terms == "not stated"


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ('version="11"', 'version="10"', "IR version is 10"),
        ('"Sigmoid"', '"FakeQuantize"', "FP16 or FP32 file"),
        ('"Sigmoid"', '"Mish"', "Mish.*not supported"),
        ('"floor"', '"ceil"', "MaxPool.*not supported"),
        ('"explicit"', '"same_upper"', "Convolution.*not supported"),
        ('offset="0"', 'offset="99999"', "truncated"),
        ("</net>", "", "cannot be read as an OpenVINO model"),
    ],
)
def test_unsupported_or_damaged_file_is_refused(xml_path, tmp_path, old_text, new_text, message):
    xml_path.write_text(xml_path.read_text().replace(old_text, new_text))
    with pytest.raises(ReidkitError, match=message):
        reidkit.import_model(xml_path, "omz", tmp_path / "imported.onnx", skip_check=True)


def test_wrong_family_and_missing_weights_are_refused(xml_path, tmp_path):
    with pytest.raises(UsageError, match="use --as omz"):
        reidkit.import_model(xml_path, "torchreid", tmp_path / "imported.onnx")
    xml_path.with_suffix(".bin").unlink()
    with pytest.raises(UsageError, match=r"0000\.bin: no such file"):
        reidkit.import_model(xml_path, "omz", tmp_path / "imported.onnx")
