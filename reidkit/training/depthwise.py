"""Faster gradients for depthwise convolutions on a CPU.

oneDNN has no vectorised kernel for the weight gradient of a filter wider than three, nor a fast one for the input
gradient of a strided filter. Those two take most of a MobileNet's training step. Both can be composed of
other kernels.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad
from torch.nn.grad import conv2d_weight
from torch.overrides import TorchFunctionMode

MAX_FAST_FILTER_WIDTH = 3


class FastDepthwise(TorchFunctionMode):
    """Within this context, the convolutions that `has_slow_gradient` selects use the gradients below."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is conv2d and len(args) == 7 and has_slow_gradient(*args):
            x, weight, _, (stride, _) = args[:4]
            return _Depthwise.apply(x, weight.to(x.dtype), stride)
        return func(*args, **(kwargs or {}))


def has_slow_gradient(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Sequence[int], groups: int
) -> bool:
    """Whether this is a wide or strided depthwise convolution that is square, centred and without a bias."""
    size = weight.shape[3]
    is_centered = weight.shape == (groups, 1, size, size) and size % 2 == 1 and padding == (size // 2, size // 2)
    is_supported = bias is None and dilation == (1, 1) and stride in ((1, 1), (2, 2))
    return is_centered and is_supported and (size > MAX_FAST_FILTER_WIDTH or stride[0] > 1)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return conv2d(x, weight, None, stride, weight.shape[3] // 2, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        gradient = gradient.to(x.dtype, memory_format=torch.channels_last)
        return (
            _compute_input_gradient(gradient, x, weight, ctx.stride),
            _compute_weight_gradient(gradient, x, weight, ctx.stride),
            None,
        )


def _compute_input_gradient(gradient: Tensor, x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Convolve the flipped filter with the gradient with zeros at the positions that the stride skipped."""
    dilated_gradient = gradient
    if stride > 1:
        dilated_gradient = torch.zeros_like(x)
        dilated_gradient[:, :, ::stride, ::stride] = gradient
    return conv2d(dilated_gradient, weight.flip(2, 3), None, 1, weight.shape[3] // 2, 1, len(weight))


def _compute_weight_gradient(gradient: Tensor, x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Concatenate the gradients of narrow vertical strips of the filter."""
    padding, channels = weight.shape[3] // 2, len(weight)
    if weight.shape[3] <= MAX_FAST_FILTER_WIDTH:
        return conv2d_weight(x, weight.shape, gradient, stride, padding, 1, channels)
    strips, left, padded = [], 0, pad(x, [padding] * 4)
    for strip in weight.split(MAX_FAST_FILTER_WIDTH, 3):
        input_window = padded[..., left : left + x.shape[3] + strip.shape[3] - 1]
        strips.append(conv2d_weight(input_window, strip.shape, gradient, stride, 0, 1, channels))
        left += strip.shape[3]
    return torch.cat(strips, 3)
