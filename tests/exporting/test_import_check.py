"""The sample check of `import`, on the bundled networks rewritten as other projects would export them."""

import numpy as np
import onnx
import pytest
from onnx import compose
from runtime import tiny

import reidkit
from reidkit.errors import UsageError
from reidkit.exporting import foreign
from reidkit.exporting.opencv import make_opencv_compatible
from reidkit.exporting.source import load_graph
from reidkit.files import ASSETS
from reidkit.runtime.input_layout import convert_input_layout


@pytest.fixture(autouse=True)
def small_probe_batch(monkeypatch):
    monkeypatch.setattr(foreign, "_get_max_batch_size", lambda kind: 2)


def save_foreign_model(path, kind, preprocessing, output, postprocessing, **weights):
    """The bundled network between `preprocessing` (x -> net/images, RGB from 0 to 255) and `postprocessing`."""
    network = convert_input_layout(make_opencv_compatible(load_graph(ASSETS / f"{kind}.onnx")), "float-nchw")
    height, width = (dim.dim_value for dim in network.graph.input[0].type.tensor_type.shape.dim[2:])
    graph = compose.add_prefix_graph(network.graph, "net_")
    model = tiny.build_graph(
        f"(float[N, 3, {height}, {width}] x) => ({output})", preprocessing + postprocessing, **weights
    )
    model.graph.node.extend(graph.node)  # out of order, which `import` corrects
    model.graph.initializer.extend(graph.initializer)
    onnx.save(model, path)
    return path


def save_embedder(path, postprocessing="y = Identity(net_vectors)", **weights):
    """A torchreid model. The Clip makes it depend on the input's scale, which the bundled network does not."""
    preprocessing = "scaled = Mul(x, std) restored = Add(scaled, mean) net_images = Clip(restored, low, high) "
    constants = {name: foreign.CONSTANTS[name] for name in ("mean", "std")}
    limits = {"low": np.float32(0), "high": np.float32(255)}
    return save_foreign_model(
        path, "embedder", preprocessing, "float[N, ?] y", postprocessing, **constants, **limits, **weights
    )


def test_embedder_is_accepted_only_as_its_own_family(tmp_path):
    source_path, output_path = save_embedder(tmp_path / "source.onnx"), tmp_path / "imported.onnx"
    with pytest.raises(UsageError, match="use --as torchreid"):
        reidkit.import_model(source_path, "fast-reid", output_path)
    assert not output_path.exists()
    assert reidkit.import_model(source_path, "torchreid", output_path).calibration


def test_embedder_that_cannot_distinguish_people_is_refused(tmp_path):
    """Its only output is a two-class classifier's, and neither its name nor its graph says so."""
    source_path = save_embedder(tmp_path / "source.onnx", "y = MatMul(net_vectors, w)", w=tiny.sample_normal(0, 256, 2))
    with pytest.raises(UsageError, match=r"cannot tell people apart.*--skip-check"):
        reidkit.import_model(source_path, "torchreid", tmp_path / "imported.onnx")
    assert not (tmp_path / "imported.onnx").exists()


@pytest.mark.parametrize(("input_scale", "is_accepted"), [(255, True), (1, False)])
def test_detector_is_accepted_only_if_it_finds_the_people(tmp_path, input_scale, is_accepted):
    source_path = save_foreign_model(
        tmp_path / "source.onnx",
        "detector",
        "net_images = Mul(x, scale) ",
        "float[N, ?, 6] y",
        """score = Unsqueeze(net_scores, axis) class = Sub(score, score) rows = Concat<axis=2>(net_boxes, score, class)
        y = Concat<axis=1>(rows, rows)""",
        scale=np.float32(input_scale),
        axis=np.array([2]),
    )
    if is_accepted:
        assert reidkit.import_model(source_path, "ultralytics", tmp_path / "imported.onnx").kind == "detector"
    else:
        with pytest.raises(UsageError, match="does not find the people"):
            reidkit.import_model(source_path, "ultralytics", tmp_path / "imported.onnx")
