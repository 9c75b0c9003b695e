"""Converting a graph's input between uint8 (N, H, W, 3), which runners supply, and float32 (N, 3, H, W)."""

import copy
from dataclasses import replace

import onnx
from onnx import TensorProto, helper

from reidkit.runtime.card import INPUT, METADATA_KEY, PLANAR_LAYOUT, STANDARD_LAYOUT, ModelCard

TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


def convert_input_layout(model: onnx.ModelProto, input_layout: str) -> onnx.ModelProto:
    """A model with a card, converted to `input_layout`. The card is updated, and `model` is not modified."""
    card = ModelCard.from_json(next(entry.value for entry in model.metadata_props if entry.key == METADATA_KEY))
    if card.input_layout == input_layout:
        return model
    model = copy.deepcopy(model)
    graph = model.graph
    batch = graph.input[0].type.tensor_type.shape.dim[0].dim_value or "batch"
    if input_layout == PLANAR_LAYOUT:
        _remove_input_conversion(graph)
        value = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [batch, 3, card.height, card.width])
    else:
        _insert_input_conversion(graph)
        value = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [batch, card.height, card.width, 3])
    graph.input[0].CopyFrom(value)
    del graph.value_info[:]
    helper.set_model_props(model, {METADATA_KEY: replace(card, input_layout=input_layout).to_json()})
    return model


def standardize_input(content: bytes) -> bytes:
    """The content of a model file, converted to the input that runners supply."""
    return convert_input_layout(onnx.load_from_string(content), STANDARD_LAYOUT).SerializeToString()


def _insert_input_conversion(graph: onnx.GraphProto) -> None:
    _rename_input(graph, INPUT, f"{INPUT}/nchw")
    graph.node.insert(0, helper.make_node("Cast", [INPUT], [f"{INPUT}/float"], to=TensorProto.FLOAT))
    graph.node.insert(1, helper.make_node("Transpose", [f"{INPUT}/float"], [f"{INPUT}/nchw"], perm=TO_NCHW))


def _remove_input_conversion(graph: onnx.GraphProto) -> None:
    """Remove the leading Cast and Transpose. A graph that reads its input in another way gets a Transpose to NHWC."""
    chain: list[onnx.NodeProto] = []
    name = INPUT
    while len(consumers := [node for node in graph.node if name in node.input]) == 1:
        (node,) = consumers
        chain.append(node)
        name = node.output[0]
        if node.op_type == "Transpose" and [list(attribute.ints) for attribute in node.attribute] == [TO_NCHW]:
            for redundant in (node, chain[0]) if _is_float_cast(chain[0]) else (node,):
                _rename_input(graph, redundant.output[0], redundant.input[0])
                graph.node.remove(redundant)
            return
        if node.op_type != "Cast":
            break
    _rename_input(graph, INPUT, f"{INPUT}/nhwc")
    graph.node.insert(0, helper.make_node("Transpose", [INPUT], [f"{INPUT}/nhwc"], perm=TO_NHWC))


def _is_float_cast(node: onnx.NodeProto) -> bool:
    return node.op_type == "Cast" and helper.get_node_attr_value(node, "to") == TensorProto.FLOAT


def _rename_input(graph: onnx.GraphProto, old_name: str, new_name: str) -> None:
    for node in graph.node:
        node.input[:] = [new_name if name == old_name else name for name in node.input]
