"""Write the bundled detector's INT8 copy, which replaces it on a CPU, and compare the two.

    python tools/cpu_detector.py --boxes PHOTOS --out reidkit/assets/detector-cpu.onnx

Unlike `export --precision int8`, which writes the form that TensorRT takes, this writes the form that is fastest in
ONNX Runtime. The copy also takes images that are smaller than the card's size, so that it can run on parts of a frame.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions
from quantization import ConvolutionalGraph, Quantizer

from reidkit.datasets.boxes import open_boxes
from reidkit.evaluation.detection import score_detector
from reidkit.exporting.graph import read_card, serialize_with_card, set_nodes
from reidkit.files import ASSETS
from reidkit.media.photo import read_photo, resize_image
from reidkit.networks.detector import MAX_LOG_SIZE, STRIDES
from reidkit.runtime.card import INPUT
from reidkit.runtime.onnx_runner import OnnxRunner

MOSAIC_COUNT, ZERO_POINT = 48, 116


def create_mosaics(scenes, card):
    """Four photos in each image, so that people are as small as in camera footage."""
    tiles = [
        resize_image(read_photo(scene.path), card.height // 2, card.width // 2) for scene in scenes[: 4 * MOSAIC_COUNT]
    ]
    return np.stack(
        [
            np.vstack([np.hstack(tiles[index : index + 2]), np.hstack(tiles[index + 2 : index + 4])])
            for index in range(0, len(tiles) - 3, 4)
        ]
    )


def find_heads(model):
    """Each level's last convolution, in the order of STRIDES."""
    producers = {node.output[0]: node for node in model.graph.node}
    concatenation = next(node for node in model.graph.node if node.op_type == "Concat")
    return [producers[producers[name].input[0]] for name in concatenation.input]


def fold_normalization(model):
    """Into the first convolution, whose input is then the pixels minus ZERO_POINT, which quantize without loss."""
    cast, transpose, subtract, scale, first_conv, *other_nodes = model.graph.node
    assert [node.op_type for node in (cast, transpose, subtract, scale, first_conv)] == [
        "Cast",
        "Transpose",
        "Sub",
        "Mul",
        "Conv",
    ]
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    weights = values[first_conv.input[1]] * values[scale.input[1]].reshape(1, 3, 1, 1)
    bias = values[first_conv.input[2]] + (weights * (ZERO_POINT - values[subtract.input[1]].reshape(1, 3, 1, 1))).sum(
        axis=(1, 2, 3)
    )
    transpose.input[0], first_conv.input[:] = "centered", [transpose.output[0], "first_weights", "first_bias"]
    nodes = [
        cast,
        helper.make_node("Sub", [cast.output[0], "zero_point"], ["centered"]),
        transpose,
        first_conv,
        *other_nodes,
    ]
    set_nodes(
        model.graph,
        nodes,
        {"first_weights": weights, "first_bias": bias, "zero_point": np.array(ZERO_POINT, np.float32)},
    )


def group_pixels(model):
    """Have the quantized first convolution read the uint8 images directly, with four pixels as one of 12 channels.

    ONNX Runtime's fast kernel needs a multiple of four channels. Each group gives two adjacent outputs, so the
    results are bit-identical.
    """
    nodes = list(model.graph.node)
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    start = next(index for index, node in enumerate(nodes) if node.op_type == "Conv")
    input_dequantize, *constants, first_conv, output_quantize = nodes[start - 3 : start + 2]

    weights = values["first_weights_quantized"]
    wide_weights = np.concatenate([np.pad(weights, [(0, 0)] * 3 + [(left, 5 - left)]) for left in (3, 5)])
    wide_weights = wide_weights.reshape(-1, 3, 3, 2, 4).transpose(0, 4, 1, 2, 3).reshape(-1, 12, 3, 2)
    doubled = {name: np.tile(value, 2) for name, value in values.items() if name.startswith("first_")}
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in doubled):
        tensor.CopyFrom(
            numpy_helper.from_array(wide_weights if len(tensor.dims) == 4 else doubled[tensor.name], tensor.name)
        )

    replacement = [
        helper.make_node("Reshape", [INPUT, "grouped_shape"], ["grouped"]),
        helper.make_node("Transpose", ["grouped"], input_dequantize.input[:1], perm=[0, 3, 1, 2]),
        input_dequantize,
        helper.make_node("Conv", first_conv.input, ["pairs"], strides=[2, 1], pads=[1, 1, 1, 0]),
        helper.make_node("QuantizeLinear", ["pairs", *output_quantize.input[1:]], ["quantized_pairs"]),
        helper.make_node("Transpose", ["quantized_pairs"], ["rows_of_pairs"], perm=[0, 2, 3, 1]),
        helper.make_node("Reshape", ["rows_of_pairs", "ungrouped_shape"], ["ungrouped"]),
        helper.make_node("Transpose", ["ungrouped"], output_quantize.output, perm=[0, 3, 1, 2]),
    ]
    shapes = {
        "grouped_shape": np.array([0, 0, -1, 12]),
        "ungrouped_shape": np.array([0, 0, -1, len(weights)]),
    }
    set_nodes(model.graph, constants + replacement + nodes[start + 2 :], shapes)
    return model


def decode_any_size(model, card):
    """Replace the nodes after the heads by ones that take the grid's cells from each head's shape."""
    heads = find_heads(model)
    nodes, required_names = [], {head.output[0] for head in heads}
    for node in reversed(model.graph.node):
        if required_names.intersection(node.output):
            nodes.insert(0, node)
            required_names.update(node.input)
    constants = {}

    def add_node(operator, *inputs, output=None, **attributes):
        """An input that is not a name becomes a constant. Returns the output's name."""
        prefix, names = f"decode/{len(nodes)}", []
        for index, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{prefix}/{index}")
            constants.update({} if isinstance(value, str) else {names[-1]: np.asarray(value)})
        nodes.append(helper.make_node(operator, names, [output or prefix], **attributes))
        return output or prefix

    predictions, cells = [], []
    for stride, head in zip(STRIDES, heads, strict=True):
        rows, columns = np.indices((card.height // stride, card.width // stride)) + 0.5
        grid = np.float32([[columns, rows, np.ones_like(rows)]]) * stride
        grid = add_node("Slice", grid, [0, 0], add_node("Shape", head.output[0], start=2), [2, 3])
        cells.append(add_node("Reshape", grid, [0, 0, -1]))
        predictions.append(add_node("Reshape", head.output[0], [0, 0, -1]))
    predictions, cells = add_node("Concat", *predictions, axis=2), add_node("Concat", *cells, axis=2)
    offsets, log_sizes = (add_node("Slice", predictions, [start], [start + 2], [1]) for start in (0, 2))
    origins, strides = (add_node("Slice", cells, [start], [start + 2], [1]) for start in (0, 2))
    centers = add_node("Add", origins, add_node("Mul", offsets, strides))
    sizes = add_node("Exp", add_node("Min", log_sizes, np.float32(MAX_LOG_SIZE)))
    half_sizes = add_node("Mul", sizes, add_node("Mul", strides, np.float32(0.5)))
    corners = add_node("Concat", add_node("Sub", centers, half_sizes), add_node("Add", centers, half_sizes), axis=1)
    add_node("Transpose", corners, output="boxes", perm=[0, 2, 1])
    add_node("Sigmoid", add_node("Gather", predictions, 4, axis=1), output="scores")
    set_nodes(model.graph, nodes, constants)
    for dimension, name in zip(model.graph.input[0].type.tensor_type.shape.dim[1:3], ("height", "width"), strict=True):
        dimension.dim_param = name
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[1].dim_param = "cells"
    return model


def compute_scores(head_outputs):
    return torch.cat([output[:, 4].flatten(1) for output in head_outputs], 1).sigmoid()


def quantize_detector(source, scenes, directory):
    options, card = SessionOptions(), read_card(onnx.load(source), str(source))
    options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(float_path := directory / "plain.onnx")
    InferenceSession(source, options, providers=["CPUExecutionProvider"])
    fold_normalization(model := onnx.load(float_path))
    images = torch.from_numpy(create_mosaics(scenes, card)).permute(0, 3, 1, 2).float() - ZERO_POINT
    first_conv = next(node for node in model.graph.node if node.op_type == "Conv")
    # The heads stay in float: boxes and scores share their outputs, on very different scales.
    graph = ConvolutionalGraph(model, first_conv.input[0], find_heads(model))
    graph.equalize_channels(images)
    quantizers = graph.choose_quantizers(images, compute_scores)
    graph.quantize(images, quantizers | {graph.input_name: Quantizer(1.0, ZERO_POINT)}, compute_scores)
    model = decode_any_size(group_pixels(model), card)
    return serialize_with_card(model, replace(card, precision="int8"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--boxes", type=Path, required=True, help="photos with YOLO labels")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    scenes, source = open_boxes(args.boxes), ASSETS / "detector.onnx"
    with tempfile.TemporaryDirectory() as directory:
        args.out.write_bytes(quantize_detector(source, scenes[::30], Path(directory)))
    for path in (source, args.out):
        photos = ((read_photo(scene.path), scene.boxes) for scene in scenes[1::8])
        precision = score_detector(
            OnnxRunner(path), ((photo, boxes * np.tile(photo.shape[1::-1], 2)) for photo, boxes in photos)
        )
        print(f"{path.name}: AP50 {precision:.1f} on an eighth of the photos")


if __name__ == "__main__":
    main()
