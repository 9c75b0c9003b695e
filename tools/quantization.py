"""Post-training quantization of a convolutional graph, in the form that ONNX Runtime's CPU kernels take.

Activations are uint8 with one scale for each tensor, after cross-layer equalization (Nagel et al., 2019). Each tensor
is clipped where that changes the outputs least. Weights have one scale for each output channel, and are rounded with
error feedback (GPTQ; Frantar et al., 2023).
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from onnx import helper, numpy_helper
from scipy.cluster.hierarchy import DisjointSet
from torch.nn import functional

from reidkit.exporting.graph import set_nodes

MAX_DENSE_WEIGHT, MAX_DEPTHWISE_WEIGHT = 64, 127
"""Without VNNI, x86 sums two products of a dense layer in 16 bits, and 2 * 255 * 64 is below 2 ** 15."""
CLIPPED_FRACTIONS = 0, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3
ROUNDING_DAMPING = 0.01
GRADIENT_BATCH_SIZE = 4


class Quantizer(NamedTuple):
    scale: float
    zero_point: int

    @classmethod
    def list_candidates(cls, values):
        """One for each of CLIPPED_FRACTIONS."""
        ranks = [int(fraction * values.numel()) for fraction in CLIPPED_FRACTIONS]
        lows, highs = ((sign * values).flatten().topk(ranks[-1] + 1).values[ranks].relu().tolist() for sign in (-1, 1))
        return [cls((high + low) / 255, round(low / (high + low) * 255)) for low, high in zip(lows, highs, strict=True)]

    def round_values(self, values):
        return (values / self.scale).round_().clamp_(-self.zero_point, 255 - self.zero_point).mul_(self.scale)


class ConvolutionalGraph:
    """The Conv, Relu, Add and Resize nodes of `model` from `input_name` up to the convolutions `heads`."""

    def __init__(self, model, input_name, heads):
        self.model, self.input_name, self.heads = model, input_name, heads
        self.nodes, names = [], {input_name}
        for node in model.graph.node:
            if node.input[0] in names:
                self.nodes.append(node)
                names.update([] if node in heads else node.output)
        self.fused_names = {node.input[0] for node in self.nodes if node.op_type == "Relu"}
        self.constants = {
            tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer
        }

    def run_node(self, node, values):
        inputs = [values.get(name, self.constants.get(name)) for name in node.input]
        if node.op_type == "Conv":
            stride, padding, groups = _get_geometry(node)
            return functional.conv2d(*inputs, stride, padding, groups=groups)
        if node.op_type == "Resize":
            return functional.interpolate(inputs[0], scale_factor=inputs[2][2:].tolist())
        return {"Relu": torch.relu, "Add": torch.add}[node.op_type](*inputs)

    def iterate_nodes(self, *value_sets):
        """Each node, after which the tensors that no later node reads are removed from `value_sets`."""
        for index, node in enumerate(self.nodes):
            yield node
            for name in set(node.input).difference(*(later.input for later in self.nodes[index + 1 :])):
                for values in value_sets:
                    values.pop(name, None)

    def equalize_channels(self, images):
        """Rescale the channels between convolutions, so that each uses more of its tensor's range."""
        groups, peaks, values = DisjointSet([self.input_name]), {}, {self.input_name: images}
        for node in self.iterate_nodes(values):
            groups.add(output := node.output[0])
            for name in node.input if node.op_type != "Conv" else ():
                if name in values:
                    groups.merge(name, output)
            values[output] = self.run_node(node, values)
            peaks[output] = values[output].abs().amax((2, 3)).quantile(0.9, 0)
        producers, consumers = defaultdict(list), defaultdict(list)
        for node in (node for node in self.nodes if node.op_type == "Conv"):
            producers[groups[node.output[0]]].append(node)
            consumers[groups[node.input[0]]].append(node)
        for group in producers.keys() & consumers.keys():
            peak = torch.stack([peaks[node.input[0]] for node in consumers[group]]).amax(0)
            # A dense consumer's weights lose the precision that its input gains, so the two share it.
            is_depthwise = [_get_geometry(node)[2] > 1 for node in consumers[group]]
            factors = (peak / peak.max()).clamp(min=0.05) ** (1 if all(is_depthwise) else 0.5)
            for node in producers[group]:
                self.constants[node.input[1]] /= factors.view(-1, 1, 1, 1)
                self.constants[node.input[2]] /= factors
            for node, depthwise in zip(consumers[group], is_depthwise, strict=True):
                self.constants[node.input[1]] *= factors.view((-1, 1, 1, 1) if depthwise else (1, -1, 1, 1))

    def choose_quantizers(self, images, compute_outputs):
        """For each tensor, the candidate with the least first-order error in `compute_outputs(head_outputs)`."""
        values, candidates = {self.input_name: images}, {}
        for node in self.iterate_nodes(values):
            values[node.output[0]] = self.run_node(node, values)
            if node.output[0] not in self.fused_names and node not in self.heads and node.op_type != "Resize":
                candidates[node.output[0]] = Quantizer.list_candidates(values[node.output[0]])
        errors, generator = {name: torch.zeros(len(CLIPPED_FRACTIONS)) for name in candidates}, torch.manual_seed(0)
        for batch in images.split(GRADIENT_BATCH_SIZE):
            values = {self.input_name: batch.clone().requires_grad_()}
            for node in self.nodes:
                values[node.output[0]] = self.run_node(node, values)
            outputs = compute_outputs([values[head.output[0]] for head in self.heads])
            # The square of a random projection estimates the sum of the squared errors.
            projection = torch.randn(outputs.shape, generator=generator)
            gradients = torch.autograd.grad(outputs, [values[name] for name in candidates], projection)
            for name, gradient in zip(candidates, gradients, strict=True):
                exact = values[name].detach()
                for index, quantizer in enumerate(candidates[name]):
                    image_errors = ((quantizer.round_values(exact) - exact) * gradient).sum((1, 2, 3))
                    errors[name][index] += image_errors.square().sum()
        return {name: candidates[name][errors[name].argmin()] for name in candidates}

    def quantize(self, images, quantizers, compute_outputs):
        """Rewrite the model with QuantizeLinear and DequantizeLinear nodes. The heads stay in float.

        Each head's bias is corrected by its mean error at the positions where `compute_outputs` is high.
        """
        exact, rounded, quantizers = {self.input_name: images}, {self.input_name: images}, dict(quantizers)
        nodes, weights = [], {}

        def add_dequantizer(name, scale, zero_point, **attributes):
            weights.update({f"{name}_scale": np.asarray(scale, np.float32), f"{name}_zero_point": zero_point})
            inputs = [f"{name}_{suffix}" for suffix in ("quantized", "scale", "zero_point")]
            nodes.append(helper.make_node("DequantizeLinear", inputs, [name], **attributes))

        def add_quantizer(name, quantizer):
            """The latest node's output is renamed, and `name` becomes its quantized form."""
            quantizers[name], nodes[-1].output[0] = quantizer, f"{name}_float"
            inputs = [f"{name}_{suffix}" for suffix in ("float", "scale", "zero_point")]
            nodes.append(helper.make_node("QuantizeLinear", inputs, [f"{name}_quantized"]))
            add_dequantizer(name, quantizer.scale, np.array(quantizer.zero_point, np.uint8))

        def add_constant(name, integers, scales, dtype):
            self.constants[name] = (integers.transpose(0, -1) * scales).transpose(0, -1).float()
            weights[f"{name}_quantized"] = integers.numpy().astype(dtype)
            add_dequantizer(name, scales.numpy(), np.zeros(len(scales), dtype), axis=0)

        all_nodes = list(self.model.graph.node)
        nodes += all_nodes[: all_nodes.index(self.nodes[0])]
        following_nodes = [node for node in all_nodes[len(nodes) :] if node not in self.nodes]
        add_quantizer(self.input_name, quantizers[self.input_name])
        for node in self.iterate_nodes(exact, rounded):
            output = node.output[0]
            exact[output] = self.run_node(node, exact)
            if node.op_type == "Conv":
                weight_name, bias_name = node.input[1:]
                if node in self.heads:
                    importance = compute_outputs([exact[output]]).square()
                    errors = (exact[output] - self.run_node(node, rounded)).flatten(2)
                    self.constants[bias_name] += torch.einsum("ncp,np->c", errors, importance) / importance.sum()
                    weights |= {name: self.constants[name].numpy() for name in node.input[1:]}
                    nodes.append(node)
                    continue
                layer = _LayerFit(node, self.constants[weight_name], rounded[node.input[0]], exact[output])
                integers, scales, bias = layer.round_weights()
                add_constant(weight_name, integers, scales, np.int8)
                bias_scales = scales * quantizers[node.input[0]].scale
                add_constant(bias_name, (bias / bias_scales).round(), bias_scales, np.int32)
            rounded[output] = self.run_node(node, rounded)
            if node.op_type != "Relu":  # A quantizer whose zero point is 0 clips as Relu does.
                nodes.append(type(node).FromString(node.SerializeToString()))
            if output not in self.fused_names:
                quantizer = quantizers[node.input[0] if node.op_type == "Resize" else output]
                rounded[output] = quantizer.round_values(rounded[output])
                add_quantizer(output, quantizer)
        replaced = [tensor for tensor in self.model.graph.initializer if tensor.name in weights]
        for tensor in replaced + [t for t in self.model.graph.initializer if f"{t.name}_quantized" in weights]:
            self.model.graph.initializer.remove(tensor)
        set_nodes(self.model.graph, nodes + following_nodes, weights)


def _get_geometry(convolution):
    """The stride, the padding and the number of groups."""
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in convolution.attribute}
    return attributes["strides"], attributes["pads"][:2], attributes["group"]


class _LayerFit:
    """The least-squares problem of one convolution: from its quantized `inputs` to the float model's `outputs`."""

    def __init__(self, node, weights, inputs, outputs):
        stride, padding, groups = _get_geometry(node)
        self.shape, self.max_integer = weights.shape, MAX_DEPTHWISE_WEIGHT if groups > 1 else MAX_DENSE_WEIGHT
        self.weights = weights.reshape(groups, len(weights) // groups, -1).double()
        second_moment = input_mean = output_mean = 0
        for image, output in zip(inputs, outputs, strict=True):
            patches = functional.unfold(image, self.shape[2:], 1, padding, stride).unflatten(0, (groups, -1))
            targets, count = output.flatten(1).unflatten(0, (groups, -1)), len(inputs) * patches.shape[2]
            second_moment += (patches @ patches.mT).double() / count
            input_mean += patches.sum(2, keepdim=True).double() / count
            output_mean += targets.sum(2, keepdim=True).double() / count
        self.input_mean, self.output_mean = input_mean, output_mean
        self.covariance = second_moment - input_mean @ input_mean.mT

    def round_weights(self):
        """The integer weights, their scales and the bias. Later columns absorb each column's rounding error."""
        weights = self.weights.clone()
        scales = weights.abs().amax(2).clamp(min=1e-4) / self.max_integer
        damping = ROUNDING_DAMPING * self.covariance.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-9
        inverse = torch.linalg.inv(self.covariance + damping * torch.eye(weights.shape[2]))
        factor = torch.linalg.cholesky(inverse, upper=True)
        integers = torch.empty_like(weights)
        for column in range(weights.shape[2]):
            integers[..., column] = (weights[..., column] / scales).round().clamp(-self.max_integer, self.max_integer)
            errors = (weights[..., column] - integers[..., column] * scales) / factor[:, column, column, None]
            weights[..., column:] -= errors[..., None] * factor[:, None, column, column:]
        bias = self.output_mean - integers * scales[..., None] @ self.input_mean
        return integers.reshape(self.shape), scales.flatten(), bias.flatten()
