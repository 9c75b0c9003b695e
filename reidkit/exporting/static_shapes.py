"""Replacing run-time shape computations with constants, which OpenCV's `dnn` module needs."""

import copy
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from reidkit.exporting.graph import get_fixed_batch_size, list_ancestors, set_nodes

BROADCASTING_OPERATORS = {"Add", "Div", "Mul", "Sub"}
RESHAPING_OPERATORS = {"Reshape", "Squeeze", "Unsqueeze"}
MAX_FLOAT_CONSTANT_SIZE = 8
"""Larger float tensors are weights, which no shape depends on."""
DYNAMIC = -1
"""In a shape, a dimension that depends on the batch size."""


def fold_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """An equivalent copy of `model` with constant Reshape targets, no redundant Expand, and stated output shapes.

    Nodes whose shapes depend on the input's values, such as those after NMS, are not changed.
    """
    model = copy.deepcopy(model)
    graph, fixed_batch_size = model.graph, get_fixed_batch_size(model)
    first, second = (_ShapeAnalysis(model, fixed_batch_size or batch_size) for batch_size in (2, 3))
    shapes = {
        name: [size if size == other else DYNAMIC for size, other in zip(shape, second.shapes[name], strict=True)]
        for name, shape in first.shapes.items()
        if name in second.shapes and len(second.shapes[name]) == len(shape)
    }
    expand_inputs = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Expand"}
    constants = {}
    for node in graph.node:
        if not (shape := shapes.get(node.output[0])):
            continue
        is_reshape = node.op_type in RESHAPING_OPERATORS or all(
            analysis.is_identity_gather(node) for analysis in (first, second)
        )
        if is_reshape and shape.count(DYNAMIC) <= 1:
            shape_name = f"{node.output[0]}/static_shape"
            if shape_name not in node.input:
                constants[shape_name] = np.array(shape, np.int64)
                node.CopyFrom(helper.make_node("Reshape", [node.input[0], shape_name], node.output, node.name))
        elif node.op_type in BROADCASTING_OPERATORS:
            for index in (0, 1):
                if node.input[index] in expand_inputs and shapes.get(node.input[1 - index]) == shape:
                    node.input[index] = expand_inputs[node.input[index]]
    for output in graph.output:
        for dim, size in zip(output.type.tensor_type.shape.dim, shapes.get(output.name, ()), strict=False):
            if size != DYNAMIC:
                dim.dim_value = size
    set_nodes(graph, list_ancestors(graph.node, [output.name for output in graph.output]), constants)
    return model


class _ShapeAnalysis:
    """Shape inference with constant propagation, for one batch size."""

    def __init__(self, model: onnx.ModelProto, batch_size: int) -> None:
        self.shapes: dict[str, list[int]] = {}
        """Only tensors all of whose dimensions are known and positive."""
        self._types: dict[str, onnx.TypeProto] = {}
        self._constants: dict[str, np.ndarray] = {}
        self._opset_imports = list(model.opset_import)
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}

        input_type = copy.deepcopy(model.graph.input[0].type)
        input_type.tensor_type.shape.dim[0].dim_value = batch_size
        self._set_type(model.graph.input[0].name, input_type)
        for tensor in model.graph.initializer:
            self._set_constant(tensor.name, numpy_helper.to_array(tensor))
        for node in model.graph.node:
            # An operator that onnx cannot infer or evaluate leaves its outputs unknown. Its errors have no common base.
            with suppress(Exception):
                self._analyse_node(node)

    def is_identity_gather(self, node: onnx.NodeProto) -> bool:
        """Whether `node` gathers all of a 1-D tensor in order. PyTorch exports `as_strided` in this way."""
        if node.op_type != "Gather" or node.input[1] not in self._constants:
            return False
        indices = self._constants[node.input[1]].ravel()
        return self.shapes.get(node.input[0]) == [indices.size] and np.array_equal(indices, np.arange(indices.size))

    def _analyse_node(self, node: onnx.NodeProto) -> None:
        input_names = [name for name in node.input if name]
        constants = {name: self._constants[name] for name in input_names if name in self._constants}
        if node.op_type == "Shape":
            constants = {node.input[0]: np.broadcast_to(0, self.shapes[node.input[0]])}
        if constants.keys() == set(input_names):
            values = ReferenceEvaluator(node, opsets=self._opsets).run(None, constants)
            for name, value in zip(node.output, values, strict=True):
                self._set_constant(name, np.asarray(value))
            return
        output_types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain),
            node,
            {name: self._types[name] for name in input_names},
            {name: numpy_helper.from_array(value) for name, value in constants.items()},
            opset_imports=self._opset_imports,
        )
        for name, output_type in output_types.items():
            self._set_type(name, output_type)

    def _set_constant(self, name: str, value: np.ndarray) -> None:
        self._set_type(name, helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape))
        if value.dtype in (np.int32, np.int64) or value.size <= MAX_FLOAT_CONSTANT_SIZE:
            self._constants[name] = value

    def _set_type(self, name: str, tensor_type: onnx.TypeProto) -> None:
        self._types[name] = tensor_type
        shape = [dim.dim_value for dim in tensor_type.tensor_type.shape.dim]
        if shape and min(shape) > 0:
            self.shapes[name] = shape
