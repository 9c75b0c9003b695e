"""Converting a graph to FP16. Its inputs and outputs keep their types."""

import copy

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from reidkit.exporting.graph import iterate_activations, list_ancestors, list_subgraph_inputs, set_nodes, sort_nodes

WEIGHTED_OPERATORS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# Sums of squares, powers and exponentials are excluded, because they overflow.
FP16_OPERATORS = WEIGHTED_OPERATORS | {
    "Add", "AveragePool", "BatchNormalization", "Clip", "Concat", "DequantizeLinear", "Div", "Flatten", "Gather",
    "GlobalAveragePool", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "MaxPool", "Mul", "Pad",
    "QuantizeLinear", "ReduceMean", "Relu", "Reshape", "Resize", "Sigmoid", "Slice", "Split", "Squeeze", "Sub", "Tanh",
    "Transpose", "Unsqueeze",
}  # fmt: skip
MAX_MAGNITUDE = float(np.finfo(np.float16).max) / 8
"""The margin allows for images with larger activations than those of the calibration images."""


def to_fp16(model: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    """The nodes after the last weighted layer (L2 normalisation, box decoding) stay in FP32.

    So does each node with a value of MAX_MAGNITUDE or more on `images`. That is measured here because
    ONNX Runtime on a CPU computes FP16 graphs in FP32, so the parity check would not detect an overflow.
    """
    model = copy.deepcopy(model)
    graph = model.graph
    sort_nodes(graph)
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    magnitudes = _measure_magnitudes(model, weights, images)
    weighted_outputs = [node.output[0] for node in graph.node if node.op_type in WEIGHTED_OPERATORS]
    backbone_outputs = {node.output[0] for node in list_ancestors(graph.node, weighted_outputs)}

    nodes, fp16_weights = [], {}
    available_tensors = {(name, False) for name in weights}

    def get_tensor_name(name: str, is_fp16: bool) -> str:
        """The name of the float tensor `name` in the requested precision, converted on first use."""
        names = {False: name, True: f"{name}/fp16"}
        if (name, is_fp16) not in available_tensors:
            available_tensors.add((name, is_fp16))
            if name in weights:
                fp16_weights[names[is_fp16]] = weights[name].astype(np.float16)
            else:
                element_type = TensorProto.FLOAT16 if is_fp16 else TensorProto.FLOAT
                nodes.append(helper.make_node("Cast", [names[not is_fp16]], [names[is_fp16]], to=element_type))
        return names[is_fp16]

    for node in graph.node:
        is_in_range = all(magnitudes.get(name, 0) < MAX_MAGNITUDE for name in (*node.input, *node.output))
        is_fp16 = node.op_type in FP16_OPERATORS and node.output[0] in backbone_outputs and is_in_range
        for index, name in enumerate(node.input):
            if name in magnitudes:  # Resize takes its scales in FP32 only.
                node.input[index] = get_tensor_name(name, is_fp16 and not (node.op_type == "Resize" and index))
        for name in filter(magnitudes.__contains__, list_subgraph_inputs(node)):
            get_tensor_name(name, False)
        for index, name in enumerate(node.output):
            if name in magnitudes:
                available_tensors.add((name, is_fp16))
                node.output[index] = get_tensor_name(name, is_fp16)
        nodes.append(node)
    for output in graph.output:
        get_tensor_name(output.name, False)
    set_nodes(graph, nodes, fp16_weights)
    return model


def _measure_magnitudes(model: onnx.ModelProto, weights: dict[str, np.ndarray], images: np.ndarray) -> dict[str, float]:
    """The maximum absolute value of each float32 weight and activation."""
    magnitudes: dict[str, float] = {}

    def update_magnitudes(tensors: dict[str, np.ndarray]) -> None:
        for name, values in tensors.items():
            if values.dtype == np.float32:
                magnitudes[name] = max(magnitudes.get(name, 0), float(np.abs(values).max(initial=0)))

    update_magnitudes(weights)
    names = [name for node in model.graph.node for name in node.output if name]
    for activations in iterate_activations(model, images, names):
        update_magnitudes(activations)
    return magnitudes
