"""Wrapping other projects' model files in reidkit's model contract."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper, parser

from reidkit.errors import ReidkitError, UsageError
from reidkit.exporting import heads
from reidkit.exporting.feature_output import select_feature_output
from reidkit.exporting.fp16 import WEIGHTED_OPERATORS
from reidkit.exporting.graph import IR_VERSION, OPSET, read_graph, serialize_with_card, upgrade_opset
from reidkit.exporting.openvino_ir import read_openvino_ir
from reidkit.exporting.samples import open_samples
from reidkit.exporting.targets import list_targets, open_target
from reidkit.runtime.card import INPUT, METADATA_KEY, OUTPUTS, Kind, ModelCard
from reidkit.runtime.onnx_runner import OnnxRunner, start_session

log = logging.getLogger(__name__)


class Family(NamedTuple):
    kind: Kind
    preprocessing: str
    """Nodes that compute the model's input `pixels` from `planes`, which is RGB from 0 to 255."""
    default_size: tuple[int, int]
    """The height and width for a file that fixes none."""
    build_head: heads.HeadBuilder
    has_size_input: bool = False
    """Whether a second input takes each image's width and height."""


UNCHANGED, TO_BGR = "pixels = Identity(planes)", "pixels = Gather<axis=1>(planes, bgr_indices)"
SCALE, STANDARDISE = "pixels = Div(planes, max_pixel)", "centred = Sub(planes, mean) pixels = Div(centred, std)"
FAMILIES = {
    "yolox": Family("detector", TO_BGR, (640, 640), heads.build_yolox_head),
    "ultralytics": Family("detector", SCALE, (640, 640), heads.build_ultralytics_head),
    "rt-detr": Family("detector", SCALE, (640, 640), heads.build_rt_detr_head, has_size_input=True),
    "d-fine": Family("detector", SCALE, (640, 640), heads.build_rt_detr_head, has_size_input=True),
    "rf-detr": Family("detector", STANDARDISE, (560, 560), heads.build_rf_detr_head),
    "torchreid": Family("embedder", STANDARDISE, (256, 128), heads.build_embedder_head),
    "fast-reid": Family("embedder", UNCHANGED, (256, 128), heads.build_embedder_head),
    "omz": Family("embedder", TO_BGR, (256, 128), heads.build_embedder_head),
}
CONSTANTS: dict[str, np.ndarray] = heads.CONSTANTS | {
    "bgr_indices": np.array([2, 1, 0], np.int64),
    "max_pixel": np.array(255, np.float32),
    "mean": 255 * np.array([0.485, 0.456, 0.406], np.float32).reshape(1, 3, 1, 1),
    "std": 255 * np.array([0.229, 0.224, 0.225], np.float32).reshape(1, 3, 1, 1),
    "two": np.array([2], np.int64),
}
REPEAT_IMAGE_SIZE = """batch_size = Shape<end=1>(floats) sizes_shape = Concat<axis=0>(batch_size, two)
    sizes = Expand(image_size, sizes_shape)"""
OUTPUT_SHAPES: dict[str, list[str | int]] = {"vectors": ["length"], "boxes": ["count", 4], "scores": ["count"]}
PROBE_IMAGE_COUNT = 3


class ForeignModel:
    """Another project's graph, and the card that its inputs imply.

    `size` is the height and width for a file that fixes none. `output_name` selects an embedder's output.
    """

    def __init__(
        self, path: Path, family_name: str, size: tuple[int, int] | None = None, output_name: str | None = None
    ) -> None:
        if family_name not in FAMILIES:
            raise UsageError(f"unknown model family {family_name!r}; choose from {', '.join(FAMILIES)}")
        self.path, self.family_name, self._family = path, family_name, FAMILIES[family_name]
        if output_name is not None and self._family.kind != "embedder":
            raise UsageError(f"--output applies to embedders, and {family_name} models are detectors")
        model = _read_source(path, family_name)
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        if METADATA_KEY in metadata:
            raise UsageError(f"{path}: already a reidkit model; use it as it is")
        weight_names = {tensor.name for tensor in model.graph.initializer}
        self._inputs = [value for value in model.graph.input if value.name not in weight_names]
        self._fixed_batch_size, height, width = self._read_input_shape(size)
        self._batch_size = self._fixed_batch_size or 1
        precision = "fp16" if _is_fp16(model.graph, self._inputs[0]) else "fp32"
        self.card = ModelCard(self._family.kind, path.stem, height, width, precision, {"imported_as": family_name})
        self.card = replace(self.card, terms=metadata.get("license") or self.card.terms)
        self._model = upgrade_opset(model, OPSET)

        image_count = max(self._batch_size, PROBE_IMAGE_COUNT)
        self._images = open_samples(None, self.card).parity_images.take(range(image_count), axis=0, mode="wrap")
        self._head = self._build_head(metadata, output_name)

    def wrap_model(self) -> onnx.ModelProto:
        """The graph in reidkit's contract, with a dynamic batch size if that gives correct results."""
        batch_size, images = self._batch_size, self._images
        runner = self.open_runner(self.family_name)
        expected = runner(images)
        if not all(np.isfinite(output).all() for output in expected):
            raise UsageError(f"{self.path}: read as {self.family_name}, it outputs NaN or infinity; check --as")
        if self.card.kind == "detector" and not (expected[1].min() >= 0 and expected[1].max() <= 1):
            raise UsageError(f"{self.path}: read as {self.family_name}, its scores are outside 0 to 1; check --as")
        if batch_size > 1:
            rotated = [np.roll(output, -1, 0) for output in runner(np.roll(images, 1, 0))]
            if not _outputs_agree(rotated, expected):
                raise UsageError(
                    f"{self.path}: its output depends on an image's index in the batch; export it with a batch of 1"
                )
        dynamic_model = self._build_graph(self._head, "batch", self._family)
        if self._fixed_batch_size:
            _make_reshapes_dynamic(dynamic_model.graph, batch_size)
        # An exporter may unroll a loop over the batch, which is then wrong only from some index on.
        indices = np.arange(1, 1 + _get_max_batch_size(self.card.kind)) % len(images)
        with suppress(ReidkitError):
            if _outputs_agree(
                self._run_graph(dynamic_model, images[indices]), [output[indices] for output in expected]
            ):
                return dynamic_model
        log.info("%s is correct only at batch size %d, so it always runs at that size", self.path.name, batch_size)
        return self._build_graph(self._head, batch_size, self._family)

    def open_runner(self, family_name: str) -> OnnxRunner:
        """A runner at the source's own batch size, with the preprocessing of `family_name`."""
        model = self._build_graph(self._head, self._batch_size, FAMILIES[family_name])
        return OnnxRunner(serialize_with_card(model, self.card))

    def _read_input_shape(self, size: tuple[int, int] | None) -> tuple[int | None, int, int]:
        """The batch size (None if it is dynamic), the height and the width."""
        has_expected_inputs = len(self._inputs) == 1 + self._family.has_size_input
        tensor = self._inputs[0].type.tensor_type if has_expected_inputs else onnx.TypeProto.Tensor()
        shape = [max(dim.dim_value, 0) for dim in tensor.shape.dim]
        is_float = tensor.elem_type in (TensorProto.FLOAT, TensorProto.FLOAT16)
        if len(shape) != 4 or shape[1] not in (0, 3) or not is_float:
            expected = "a float input of shape (N, 3, H, W)" + " and an input of sizes" * self._family.has_size_input
            raise UsageError(f"{self.path}: {self.family_name} models have {expected}, and this has not; check --as")
        default_height, default_width = size or self._family.default_size
        height, width = shape[2] or default_height, shape[3] or default_width
        if size and tuple(size) != (height, width):
            raise UsageError(f"{self.path}: its input is fixed at {height}x{width}")
        return shape[0] or None, height, width

    def _build_head(self, metadata: dict[str, str], output_name: str | None) -> heads.Head:
        graph = self._model.graph
        outputs = self._run_graph(
            self._build_graph(None, self._batch_size, self._family), self._images[: self._batch_size]
        )
        if self.card.kind == "embedder":
            try:
                index = select_feature_output(graph, outputs, output_name)
            except UsageError as error:
                raise UsageError(f"{self.path}: {error}") from None
            outputs = [outputs[index]]
            del graph.output[index + 1 :], graph.output[:index]
        head = self._family.build_head(heads.Probe(outputs, metadata, self.card.height, self.card.width))
        if head is None:
            shape = outputs[0].shape
            raise UsageError(f"{self.path}: an output of shape {shape} does not fit {self.family_name}; check --as")
        return head

    def _build_graph(self, head: heads.Head | None, batch_size: int | str, family: Family) -> onnx.ModelProto:
        """The source behind reidkit's input. Without a `head`, the outputs are the source's, cast to float32."""
        source, card = compose.add_prefix_graph(self._model.graph, "source/"), self.card
        input_nodes = _parse_nodes(
            f"floats = Cast<to=1>({INPUT}) planes = Transpose<perm=[0, 3, 1, 2]>(floats) "
            f"{family.preprocessing} {REPEAT_IMAGE_SIZE * family.has_size_input}"
        )
        input_nodes += [
            helper.make_node("Cast", [name], [f"source/{value.name}"], to=value.type.tensor_type.elem_type)
            for name, value in zip(("pixels", "sizes"), self._inputs, strict=False)
        ]
        raw_outputs = {f"raw{index}": output.name for index, output in enumerate(source.output)}
        output_nodes = [
            helper.make_node("Cast", [source_name], [raw_name], to=TensorProto.FLOAT)
            for raw_name, source_name in raw_outputs.items()
            if not head or raw_name in head.nodes
        ]
        output_nodes += _parse_nodes(head.nodes) if head else []
        constants = CONSTANTS | (head.constants if head else {})
        constants["image_size"] = np.array([[card.width, card.height]], np.float32)
        used_names = {name for node in input_nodes + output_nodes for name in node.input}
        shapes = {name: [batch_size, *OUTPUT_SHAPES[name]] for name in OUTPUTS[card.kind]}
        graph = helper.make_graph(
            [*input_nodes, *source.node, *output_nodes],
            card.name,
            [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [batch_size, card.height, card.width, 3])],
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes.get(name))
                for name in (shapes if head else raw_outputs)
            ],
            source.initializer,
        )
        graph.initializer.extend(
            numpy_helper.from_array(constants[name], name) for name in sorted(used_names & set(constants))
        )
        ir_version = min(max(self._model.ir_version, 8), IR_VERSION)
        return helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=ir_version)

    def _run_graph(self, model: onnx.ModelProto, images: np.ndarray) -> list[np.ndarray]:
        session = start_session(model.SerializeToString(), str(self.path))
        try:
            return session.run(None, {INPUT: images})
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            raise ReidkitError(f"{self.path}: does not run on an input of shape {images.shape}: {error}") from None


def _read_source(path: Path, family_name: str) -> onnx.ModelProto:
    is_openvino = path.suffix.lower() in (".xml", ".bin")
    if family_name == "omz" and not is_openvino:
        raise UsageError(
            f"{path}: omz models are OpenVINO .xml files; for an ONNX embedder, use --as torchreid or fast-reid"
        )
    if family_name != "omz" and path.suffix.lower() == ".xml":
        raise UsageError(f"{path}: {family_name} models are ONNX files; for an OpenVINO file, use --as omz")
    if family_name == "omz":
        return read_openvino_ir(path.with_suffix(".xml") if path.suffix.lower() == ".bin" else path)
    return read_graph(path)


def _is_fp16(graph: onnx.GraphProto, image_input: onnx.ValueInfoProto) -> bool:
    """Whether the input or a layer's weights are FP16. Some exporters keep a float32 input for an FP16 graph."""
    fp16_names = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT16}
    return image_input.type.tensor_type.elem_type == TensorProto.FLOAT16 or any(
        fp16_names.intersection(node.input) for node in graph.node if node.op_type in WEIGHTED_OPERATORS
    )


def _get_max_batch_size(kind: Kind) -> int:
    """The largest batch size of any bundled export target."""
    return max(open_target(name).get_batch_sizes(kind).most for name in list_targets())


def _parse_nodes(text: str) -> list[onnx.NodeProto]:
    return list(parser.parse_graph(f"wrapper () => () {{ {text} }}").node)


def _outputs_agree(actual: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    """A detector may output boxes of equal score in any order, so its scores are sorted and its boxes counted."""
    if [output.shape for output in actual] != [output.shape for output in expected]:
        return False
    if len(actual) == 1:
        return bool(((actual[0] * expected[0]).sum(axis=1) > 0.999).all())
    actual_counts, expected_counts = (np.count_nonzero(boxes.any(axis=2), axis=1) for boxes, _ in (actual, expected))
    have_same_scores = np.allclose(np.sort(actual[1]), np.sort(expected[1]), atol=0.02)
    return have_same_scores and np.allclose(actual_counts, expected_counts, rtol=0.2, atol=2)


def _make_reshapes_dynamic(graph: onnx.GraphProto, batch_size: int) -> None:
    """Make each Reshape whose constant shape begins with `batch_size` copy that dimension from its input."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[1] in constants and constants[node.input[1]].dims:
            shape = numpy_helper.to_array(constants[node.input[1]]).copy()
            if shape[0] == batch_size:
                shape[0], node.input[1] = 0, f"{node.output[0]}/shape"
                del node.attribute[:]
                graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
