"""Convert Intel's person-reidentification-retail-0277 to a training directory, so that PyTorch can fine-tune it.

python -m tools.distillation.intel person-reidentification-retail-0277.xml runs/intel
"""

import argparse
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate

from reidkit.exporting.openvino_ir import read_openvino_ir
from reidkit.networks.embedder import EmbedderNetwork, EmbedderSpec
from reidkit.networks.saved import save_network
from reidkit.runtime.card import ModelCard
from reidkit.runtime.onnx_runner import start_session

SPEC = EmbedderSpec(backbone="osnet", stripes=4)
CARD = ModelCard("embedder", "Intel person-reidentification-retail-0277", SPEC.height, SPEC.width, terms="Apache-2.0")
INPUT_CONSTANT_COUNT = 2  # the input's mean and scale, which the instance normalisation after them cancels
MIN_COSINE = 0.999


@torch.no_grad()
def convert_model(model: onnx.ModelProto) -> EmbedderNetwork:
    """The model's final leaky ReLU, of slope 0.99, is omitted."""
    network = EmbedderNetwork(SPEC).eval()
    constants = read_constants(model.graph)[INPUT_CONSTANT_COUNT:]
    *backbone_constants, pooling_bias, matrix, matrix_bias, scale, shift = constants
    for parameter, constant in zip(trace_parameters(network), backbone_constants, strict=True):
        parameter.copy_(constant.view_as(parameter))
    _, row_count, column_count = network.backbone.shape
    stripe_area = row_count * column_count // SPEC.stripes  # turns the stripes' means into Intel's sum
    projection = stripe_area * scale.view(-1, 1) * matrix
    network.get_parameter("head.project.weight").copy_(projection.repeat_interleave(SPEC.stripes, 1))
    bias = (matrix @ pooling_bias.flatten() + matrix_bias.flatten()) * scale.flatten() + shift.flatten()
    network.get_parameter("neck.bias").copy_(bias)
    return network


def read_constants(graph: onnx.GraphProto) -> list[Tensor]:
    """Return the graph's learned constants in depth-first order from its output, once per use."""
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    unvisited_nodes = {node.output[0]: node for node in graph.node}
    constants: list[Tensor] = []

    def visit_value(name: str) -> None:
        if name in initializers:
            constants.append(torch.tensor(numpy_helper.to_array(initializers[name])))
        elif node := unvisited_nodes.pop(name, None):
            has_weights = node.op_type not in ("Gather", "InstanceNormalization", "Reshape")
            for input_name in node.input if has_weights else node.input[:1]:
                visit_value(input_name)

    visit_value(graph.output[0].name)
    return constants


def trace_parameters(network: EmbedderNetwork) -> list[nn.Parameter]:
    """Return the backbone's parameters in execution order, once per use."""
    parameters: list[nn.Parameter] = []
    hooks = [
        module.register_forward_hook(lambda module, *_: parameters.extend(module.parameters(recurse=False)))
        for module in network.backbone.modules()
    ]
    network.backbone(torch.zeros(1, SPEC.height, SPEC.width, 3))
    for hook in hooks:
        hook.remove()
    return parameters


@torch.no_grad()
def verify_conversion(network: EmbedderNetwork, model: onnx.ModelProto) -> None:
    images = 255 * torch.rand(1, SPEC.height, SPEC.width, 3, generator=torch.Generator().manual_seed(0))
    bgr_planes = interpolate(images.permute(0, 3, 1, 2).flip(1), scale_factor=2, mode="bilinear")
    session = start_session(model.SerializeToString(), CARD.name)
    expected = session.run(None, {model.graph.input[0].name: bgr_planes.numpy()})[0]
    if (cosine := cosine_similarity(network(images), torch.from_numpy(expected)).item()) < MIN_COSINE:
        raise ValueError(f"the cosine of the converted and the original output must be >= {MIN_COSINE}, got {cosine}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("xml_path", type=Path)
    parser.add_argument("output_directory", type=Path)
    args = parser.parse_args()
    model = read_openvino_ir(args.xml_path)
    network = convert_model(model)
    verify_conversion(network, model)
    save_network(args.output_directory, network, CARD)


if __name__ == "__main__":
    main()
