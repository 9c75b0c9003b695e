"""Quantising a graph to INT8 in the only form that TensorRT accepts: symmetric, with per-channel weight scales."""

import copy
import logging

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reidkit.errors import ReidkitError
from reidkit.exporting.fp16 import to_fp16
from reidkit.exporting.graph import iterate_activations, set_nodes, upgrade_opset
from reidkit.progress import Progress
from reidkit.runtime import parity
from reidkit.runtime.onnx_runner import OnnxRunner

log = logging.getLogger(__name__)

FP16_SCALES_OPSET = 19
BIN_COUNT = 1024
ERROR_BUDGET = {
    "mean cosine": 0.003,
    "lowest cosine": 0.015,
    "mean overlap": 0.02,
    "lowest overlap": 0.1,
    "score gap": 0.08,
}
"""The maximum error of all INT8 layers together. It is stricter than the parity check, which uses other images."""
SENSITIVITY_IMAGE_COUNTS = {"embedder": 8, "detector": 2}


def to_int8(model: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    """Quantise as many of the least sensitive layers as ERROR_BUDGET allows, and convert the others to FP16."""
    model = upgrade_opset(model, FP16_SCALES_OPSET)
    weight_names = {tensor.name for tensor in model.graph.initializer}
    layer_inputs = {
        node.output[0]: node.input[0]
        for node in model.graph.node
        if node.op_type in ("Conv", "Gemm") and weight_names.issuperset(filter(None, node.input[1:]))
    }
    scales = _calibrate_input_scales(model, images, sorted(set(layer_inputs.values())))
    source = OnnxRunner(model.SerializeToString())
    expected, kind = source(images), source.card.kind

    def measure_error(layers: list[str], image_count: int) -> float:
        """The error of quantising `layers` on the first `image_count` images, as a fraction of ERROR_BUDGET."""
        actual = OnnxRunner(_quantise_layers(model, set(layers), scales).SerializeToString())(images[:image_count])
        measures, _ = parity.compare_outputs([output[:image_count] for output in expected], actual, "int8")
        errors = [
            (value if name == "score gap" else 1 - value) / ERROR_BUDGET[name]
            for name, value in measures.items()
            if name in ERROR_BUDGET
        ]
        return max(errors, default=np.inf)

    sensitivities = {}
    with Progress("measuring INT8 sensitivity", len(layer_inputs), "layers") as progress:
        for layer in layer_inputs:
            sensitivities[layer] = measure_error([layer], SENSITIVITY_IMAGE_COUNTS[kind])
            progress.advance()
    layers = sorted(layer_inputs, key=sensitivities.__getitem__)
    passing_count, failing_count = 0, len(layers) + 1
    while failing_count - passing_count > 1:
        layer_count = (passing_count + failing_count) // 2
        if measure_error(layers[:layer_count], len(images)) <= 1:
            passing_count = layer_count
        else:
            failing_count = layer_count
    if not passing_count:
        raise ReidkitError("every layer of this model exceeds the error budget in INT8; use --precision fp16")
    log.info("%d of %d layers are INT8; the others stay in float", passing_count, len(layers))
    return to_fp16(_quantise_layers(model, set(layers[:passing_count]), scales), images[:16])


def _compute_scale(max_magnitude: np.ndarray) -> np.ndarray:
    """A positive quantisation scale that FP16 represents exactly."""
    return np.clip(max_magnitude / 127, 2**-20, 2**12).astype(np.float16).astype(np.float32)


def _calibrate_input_scales(model: onnx.ModelProto, images: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    """For each tensor in `names`, the scale that minimises the squared error of clipping and rounding."""
    magnitudes = dict.fromkeys(names, 1e-12)
    for activations in iterate_activations(model, images, names):
        magnitudes = {name: max(magnitudes[name], float(np.abs(activations[name]).max())) for name in names}
    histograms = {name: np.zeros(BIN_COUNT + 1) for name in names}
    for activations in iterate_activations(model, images, names):
        for name in names:
            bin_indices = np.ceil(np.abs(activations[name].ravel()) / magnitudes[name] * BIN_COUNT).astype(np.intp)
            histograms[name] += np.bincount(bin_indices, minlength=BIN_COUNT + 1)[: BIN_COUNT + 1]
    bins = np.arange(BIN_COUNT + 1)
    limits = bins[BIN_COUNT // 8 :, None]
    errors = np.where(bins > limits, (bins - limits) ** 2, (limits / 127) ** 2 / 12) * (bins > 0)
    return {
        name: _compute_scale(limits[(errors @ histograms[name]).argmin(), 0] / BIN_COUNT * magnitudes[name])
        for name in names
    }


def _quantise_layers(model: onnx.ModelProto, layers: set[str], scales: dict[str, np.ndarray]) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes, new_weights = [], {"int8/zero": np.array(0, np.int8)}
    for node in model.graph.node:
        if (layer := node.output[0]) not in layers:
            nodes.append(node)
            continue
        input_name, weight_name, *bias_names = filter(None, node.input)
        quantised_name, dequantised_name = f"{input_name}/q", f"{input_name}/dq"
        if (scale_name := f"{input_name}/scale") not in new_weights:
            new_weights[scale_name] = np.asarray(scales[input_name])
            nodes.append(helper.make_node("QuantizeLinear", [input_name, scale_name, "int8/zero"], [quantised_name]))
            nodes.append(
                helper.make_node("DequantizeLinear", [quantised_name, scale_name, "int8/zero"], [dequantised_name])
            )

        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        weights = numpy_helper.to_array(initializers[weight_name])
        axis = int(node.op_type == "Gemm" and not attributes.get("transB"))
        weight_scales = _compute_scale(np.abs(weights).max(tuple(set(range(weights.ndim)) - {axis}), keepdims=True))
        operands = {
            f"{weight_name}/int8": np.round(weights / weight_scales).clip(-127, 127).astype(np.int8),
            f"{weight_name}/scales": weight_scales.ravel(),
            f"{weight_name}/zero_points": np.zeros(weight_scales.size, np.int8),
        }
        new_weights |= operands
        nodes += [helper.make_node("DequantizeLinear", list(operands), [f"{layer}/weights"], axis=axis), node]
        node.input[:] = dequantised_name, f"{layer}/weights"
        if bias_names:
            # ONNX Runtime would quantise a layer's own bias by the product of two FP16 scales, which can be zero.
            bias = numpy_helper.to_array(initializers[bias_names[0]]) * np.float32(attributes.get("beta", 1))
            new_weights[f"{layer}/bias"] = bias.reshape(1, -1, *[1] * (weights.ndim - 2))
            node.output[0] = f"{layer}/unbiased"
            nodes.append(helper.make_node("Add", [node.output[0], f"{layer}/bias"], [layer]))
    set_nodes(model.graph, nodes, new_weights)
    return model
