"""Muon (Jordan et al., 2024) with step sizes relative to the initial weights, capturable in a CUDA graph."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM, VARIANCE_MOMENTUM = 0.9, 0.99
MAX_GRADIENT_NORM = 10.0
MIN_MATRIX_SIDE = 16
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5


class RelativeMuon:
    """Orthogonalises the updates of dense matrices, and applies Adam to the other parameters.

    A step changes a parameter by about `learning_rate` times its initial RMS. One rate therefore suits networks with
    batch normalisation folded in, whose layers differ in scale by orders of magnitude. torch.optim.Muon takes neither
    convolution weights nor a learning rate in device memory.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        groups: dict[torch.Size | None, list[nn.Parameter]] = defaultdict(list)
        for parameter in parameters:
            groups[parameter.shape[:2] if is_dense_matrix(parameter) else None].append(parameter)
        self.matrix_groups = [(len(group), *shape) for shape, group in groups.items() if shape]
        matrices = [parameter for shape, group in groups.items() if shape for parameter in group]
        self.parameters: list[Tensor] = [*matrices, *groups[None]]
        self.matrix_size = sum(matrix.numel() for matrix in matrices)
        self.scales = flatten_tensors(map(compute_step_scale, self.parameters))
        self.decays = flatten_tensors(torch.full_like(p, weight_decay * (p.ndim > 1)) for p in self.parameters)
        self.momentum = torch.zeros_like(self.scales)
        self.variance = torch.zeros_like(self.scales[self.matrix_size :])
        self.learning_rate, self.step_count = self.scales.new_zeros(()), self.scales.new_zeros(())

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor]) -> None:
        """`gradients` is in the order of `self.parameters`. If any is not finite, all count as zero."""
        gradient = flatten_tensors(gradients)
        norm = gradient.norm()
        gradient = torch.where(norm.isfinite(), gradient * (MAX_GRADIENT_NORM / norm).clamp(max=1), 0)
        self.step_count += 1
        self.momentum.lerp_(gradient, 1 - MOMENTUM)
        self.variance.lerp_(gradient[self.matrix_size :].square(), 1 - VARIANCE_MOMENTUM)

        group_sizes = [count * rows * columns for count, rows, columns in self.matrix_groups]
        *group_momenta, adam_momentum = gradient.lerp(self.momentum, MOMENTUM).split([*group_sizes, len(self.variance)])
        directions = [
            orthogonalize_matrices(momentum.view(shape))
            for momentum, shape in zip(group_momenta, self.matrix_groups, strict=True)
        ]
        deviation = (self.variance / -(self.step_count * (VARIANCE_MOMENTUM - 1)).expm1()).sqrt()
        directions.append(4 * adam_momentum / (deviation + 1e-9))  # Adam's direction has an RMS of about 1/4
        update = flatten_tensors(directions) * self.scales + flatten_tensors(self.parameters) * self.decays
        parts = (update * self.learning_rate).split([parameter.numel() for parameter in self.parameters])
        torch._foreach_sub_(self.parameters, [part.view_as(p) for part, p in zip(parts, self.parameters, strict=True)])


def is_dense_matrix(parameter: Tensor) -> bool:
    """Whether this is the weight of a linear layer or a 1x1 convolution."""
    return parameter.ndim > 1 and parameter.shape[2:].numel() == 1 and min(parameter.shape[:2]) >= MIN_MATRIX_SIDE


def compute_step_scale(parameter: Tensor) -> Tensor:
    """Return, in the parameter's shape, the RMS of each output channel, or the bounded RMS of a vector."""
    squares = parameter.detach().square()
    rms = squares.mean().sqrt()
    if parameter.ndim == 1:
        return rms.clamp(0.02, 0.3).expand_as(parameter)
    channel_rms = squares.mean(tuple(range(1, parameter.ndim)), keepdim=True).sqrt()
    return channel_rms.maximum(rms / 4).expand_as(parameter)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Approximate the nearest semi-orthogonal matrices to a batch (N, rows, columns), scaled to an RMS of 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), result, beta=linear)
    return result * matrices.shape[2] ** 0.5


def flatten_tensors(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in tensors])
