"""Exporting a PyTorch network as an ONNX graph with a dynamic batch size."""

import logging
import warnings

import onnx
import torch

from reidkit.exporting.graph import OPSET, cast_input_first
from reidkit.runtime.card import INPUT, OUTPUTS, ModelCard


def to_graph(network: torch.nn.Module, card: ModelCard) -> onnx.ModelProto:
    for logger_name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    # Tracing would treat a batch size of 1 as a constant.
    example_input = torch.zeros(2, card.height, card.width, 3, dtype=torch.uint8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network.eval().cpu(),
            (example_input,),
            input_names=[INPUT],
            output_names=OUTPUTS[card.kind],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's metadata contains stack traces with local file paths.
    graph = model.graph
    for proto in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del proto.metadata_props[:]
    del graph.value_info[:]
    return cast_input_first(model)
