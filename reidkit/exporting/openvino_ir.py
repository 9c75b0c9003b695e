"""Translating an OpenVINO IR (version 11) to ONNX, for the operations of Intel's person-reidentification models."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from reidkit.errors import ReidkitError, UsageError
from reidkit.exporting.graph import IR_VERSION, OPSET, list_ancestors, set_nodes

IR_FORMAT = "11"
ELEMENT_TYPES = {"f16": np.float16, "f32": np.float32, "i32": np.int32, "i64": np.int64}
ELEMENTWISE_OPERATORS = {"Add": "Add", "Subtract": "Sub", "Multiply": "Mul", "ReLU": "Relu", "Sigmoid": "Sigmoid"}
APACHE_MODEL_PREFIX = "person-reidentification-retail-"

Value: TypeAlias = np.ndarray | str
"""A constant, or the name of a tensor in the ONNX graph."""


def read_openvino_ir(path: Path) -> onnx.ModelProto:
    """The network in the XML file `path`, with the weights of the `.bin` file beside it, in FP32."""
    weights_path = path.with_suffix(".bin")
    for required_path in (path, weights_path):
        if not required_path.is_file():
            raise UsageError(f"{required_path}: no such file; an OpenVINO model is an .xml and a .bin file")
    try:
        network = ElementTree.parse(path).getroot()
        if (version := network.get("version")) != IR_FORMAT:
            raise UsageError(f"its IR version is {version}, not {IR_FORMAT}; use a file of OpenVINO 2022.1 or later")
        model = _Translator(weights_path).translate_network(network)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (ElementTree.ParseError, CycleError, LookupError, ValueError, TypeError) as error:
        raise ReidkitError(f"{path}: cannot be read as an OpenVINO model: {error!r}") from None
    stored_name = network.find("rt_info/conversion_parameters/model_name")
    if (path.stem if stored_name is None else stored_name.get("value", "")).startswith(APACHE_MODEL_PREFIX):
        helper.set_model_props(model, {"license": "Apache-2.0 (Intel, Open Model Zoo)"})
    return model


class _Layer:
    def __init__(self, element: ElementTree.Element) -> None:
        self.type, self.name = element.attrib["type"], element.attrib["name"]
        self.attributes = next((data.attrib for data in element.findall("data")), {})
        self.output_shape = [int(dim.text or "") for dim in element.findall("output/port[1]/dim")]

    def parse_integers(self, *keys: str) -> list[int]:
        return [int(item) for key in keys for item in self.attributes[key].split(",") if item.strip()]

    def has_attributes(self, **expected: str) -> bool:
        """Whether each attribute is absent or has the `expected` value."""
        return all(self.attributes.get(key, value).lower() == value for key, value in expected.items())

    def get_window(self) -> dict[str, list[int]]:
        window = {"strides": self.parse_integers("strides"), "pads": self.parse_integers("pads_begin", "pads_end")}
        if "kernel" in self.attributes:
            window["kernel_shape"] = self.parse_integers("kernel")
        if "dilations" in self.attributes and set(dilations := self.parse_integers("dilations")) != {1}:
            window["dilations"] = dilations
        return window


class _Translator:
    def __init__(self, weights_path: Path) -> None:
        self._weights_path, self._weights = weights_path, weights_path.read_bytes()
        self._graph = onnx.GraphProto(name="openvino")

    def translate_network(self, network: ElementTree.Element) -> onnx.ModelProto:
        layers = {element.attrib["id"]: _Layer(element) for element in network.findall("layers/layer")}
        if any(layer.type == "FakeQuantize" for layer in layers.values()):
            raise UsageError("INT8 files are not supported; import the model's FP16 or FP32 file")
        input_ids = defaultdict(list)
        for edge in sorted(network.findall("edges/edge"), key=lambda edge: int(edge.attrib["to-port"])):
            input_ids[edge.attrib["to-layer"]].append(edge.attrib["from-layer"])
        values: dict[str, Value] = {}
        for layer_id in TopologicalSorter(input_ids).static_order():
            inputs = [values[input_id] for input_id in input_ids[layer_id]]
            values[layer_id] = self._translate_layer(layers[layer_id], inputs)
        graph = self._graph
        set_nodes(graph, list_ancestors(graph.node, [output.name for output in graph.output]), {})
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)

    def _translate_layer(self, layer: _Layer, inputs: list[Any]) -> Value:
        shape = layer.output_shape
        has_explicit_padding = layer.has_attributes(auto_pad="explicit", rounding_type="floor")
        match layer.type:
            case "Const":
                return self._read_constant(layer)
            case "Convert" if isinstance(inputs[0], np.ndarray) and layer.has_attributes(destination_type="f32"):
                return inputs[0].astype(np.float32)
            case "Parameter":
                self._graph.input.append(helper.make_tensor_value_info(layer.name, TensorProto.FLOAT, shape))
                return layer.name
            case "Result":
                self._graph.output.append(helper.make_tensor_value_info(inputs[0], TensorProto.FLOAT, None))
                return inputs[0]
            case "ShapeOf":
                return self._add_node("Shape", *inputs)
            case "Concat":
                return self._add_node("Concat", *inputs, axis=int(layer.attributes["axis"]))
            case "Gather" if layer.has_attributes(batch_dims="0"):
                return self._add_node("Gather", inputs[0], inputs[1].astype(np.int64), axis=inputs[2].item())
            case "Reshape":  # The output port states the shape, so the nodes that compute it become unused.
                return self._add_node("Reshape", inputs[0], np.array(shape, np.int64))
            case "PReLU" if inputs[1].size == 1:
                return self._add_node("LeakyRelu", inputs[0], alpha=float(inputs[1].item()))
            case "MVN" if layer.has_attributes(normalize_variance="true", eps_mode="inside_sqrt") and (
                inputs[1].tolist() == list(range(2, len(shape)))
            ):
                if set(shape[2:]) == {1}:  # Each value is its own mean. TensorRT refuses to normalise one element.
                    return self._add_node("Sub", inputs[0], inputs[0])
                scale, epsilon = np.ones(shape[1], np.float32), float(layer.attributes["eps"])
                return self._add_node("InstanceNormalization", inputs[0], scale, 0 * scale, epsilon=epsilon)
            case "Convolution" | "GroupConvolution" if has_explicit_padding:
                group_count = len(inputs[1]) if layer.type == "GroupConvolution" else 1
                weights = inputs[1].reshape(-1, *inputs[1].shape[-3:])
                window = layer.get_window() | {"kernel_shape": weights.shape[2:]}
                return self._add_node("Conv", inputs[0], weights, group=group_count, **window)
            case "MaxPool" if has_explicit_padding:
                return self._add_node("MaxPool", inputs[0], **layer.get_window())
            case "AvgPool" if has_explicit_padding:
                includes_padding = int(layer.attributes["exclude-pad"] != "true")
                return self._add_node(
                    "AveragePool", inputs[0], count_include_pad=includes_padding, **layer.get_window()
                )
            case "ReduceMean" if inputs[1].tolist() == [2, 3] and len(shape) == 4:
                return self._add_node("GlobalAveragePool", inputs[0])
            case "MatMul" if layer.has_attributes(transpose_a="false") and len(shape) == 2:
                return self._add_node("Gemm", *inputs, transB=int(layer.attributes.get("transpose_b") == "true"))
            case layer_type if layer_type in ELEMENTWISE_OPERATORS:
                return self._add_node(ELEMENTWISE_OPERATORS[layer_type], *inputs)
        raise UsageError(
            f"layer {layer.name!r} ({layer.type}, {layer.attributes}) is not supported; "
            f"--as omz reads {APACHE_MODEL_PREFIX}0277, 0286, 0287 and 0288"
        )

    def _read_constant(self, layer: _Layer) -> np.ndarray:
        offset, size = layer.parse_integers("offset", "size")
        if offset + size > len(self._weights):
            raise ReidkitError(f"{self._weights_path}: is truncated, or belongs to another model or precision")
        element_type = ELEMENT_TYPES[layer.attributes["element_type"]]
        return np.frombuffer(self._weights[offset : offset + size], element_type).reshape(layer.parse_integers("shape"))

    def _add_node(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Append a node, and return the name of its output."""
        output_name, input_names = f"{operator}_{len(self._graph.node)}", []
        for index, value in enumerate(inputs):
            input_names.append(value if isinstance(value, str) else f"{output_name}/input_{index}")
            if not isinstance(value, str):
                self._graph.initializer.append(numpy_helper.from_array(value, input_names[-1]))
        self._graph.node.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name
