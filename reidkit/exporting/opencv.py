"""Rewriting a graph into an equivalent one that OpenCV's `dnn` module runs correctly."""

import onnx
from onnx import helper

from reidkit.exporting.graph import set_nodes
from reidkit.exporting.static_shapes import fold_shapes


def make_opencv_compatible(model: onnx.ModelProto) -> onnx.ModelProto:
    """A rewritten copy of `model`. Applying this to its own result changes nothing."""
    model = fold_shapes(model)
    _prevent_hard_swish_fusion(model.graph)
    return model


def _prevent_hard_swish_fusion(graph: onnx.GraphProto) -> None:
    """OpenCV 4.14 and 5.1 fuse `x * HardSigmoid(y)` into `HardSwish(y)` even if x is not y.

    That breaks squeeze-and-excitation blocks. A Relu after the HardSigmoid changes no value, and prevents the fusion.
    """
    gate_inputs = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "HardSigmoid"}
    nodes = []
    for node in graph.node:
        for index, name in enumerate(node.input if node.op_type == "Mul" else ()):
            if name in gate_inputs and gate_inputs[name] != node.input[1 - index]:
                node.input[index] = f"{node.output[0]}/gate_{index}"
                nodes.append(helper.make_node("Relu", [name], [node.input[index]]))
        nodes.append(node)
    set_nodes(graph, nodes, {})
