"""Converting a model to another precision."""

import copy
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from reidkit.errors import UsageError
from reidkit.exporting.fp16 import MAX_MAGNITUDE, WEIGHTED_OPERATORS, to_fp16
from reidkit.exporting.graph import serialize_with_card, set_nodes
from reidkit.exporting.int8 import to_int8
from reidkit.runtime.card import PRECISIONS, ModelCard

FP16_STORAGE_SUFFIX = "/stored"
MIN_FP16_WEIGHT_SIZE = 1024
"""Tensors with fewer elements, such as biases, save too little space to justify the rounding error."""


def convert_precision(model: onnx.ModelProto, card: ModelCard, precision: str, images: np.ndarray) -> bytes:
    """The content of a model file in `precision`, with its ranges calibrated on `images`.

    A converted model's card has no accuracy entries, since those of `card` were measured in another precision.
    """
    if precision not in PRECISIONS:
        raise UsageError(f"unknown precision {precision!r}; choose from {', '.join(PRECISIONS)}")
    content = serialize_with_card(model, card)
    if precision == card.precision:
        return content
    if card.precision != "fp32":
        raise UsageError(f"{card.name} is already {card.precision}; convert from its FP32 file or training directory")
    model = _restore_fp32_weights(model)
    converted = to_fp16(model, images[:16]) if precision == "fp16" else to_int8(model, images)
    return serialize_with_card(converted, replace(card, precision=precision, accuracy={}))


def convert_weights_to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Halve the file size by storing large weights in FP16. They are cast to FP32 when the model loads."""
    model = copy.deepcopy(model)
    weight_names = {name for node in model.graph.node if node.op_type in WEIGHTED_OPERATORS for name in node.input}
    casts = []
    for tensor in model.graph.initializer:
        values, stored_name = numpy_helper.to_array(tensor), tensor.name + FP16_STORAGE_SUFFIX
        is_large = tensor.name in weight_names and values.dtype == np.float32 and values.size >= MIN_FP16_WEIGHT_SIZE
        if is_large and np.abs(values).max() < MAX_MAGNITUDE:
            casts.append(helper.make_node("Cast", [stored_name], [tensor.name], to=TensorProto.FLOAT))
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored_name))
    set_nodes(model.graph, [*casts, *model.graph.node], {})
    return model


def _restore_fp32_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    weights = {
        tensor.name.removesuffix(FP16_STORAGE_SUFFIX): numpy_helper.to_array(tensor).astype(np.float32)
        for tensor in model.graph.initializer
        if tensor.name.endswith(FP16_STORAGE_SUFFIX)
    }
    set_nodes(model.graph, [node for node in model.graph.node if node.output[0] not in weights], weights)
    return model
