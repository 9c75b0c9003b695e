import pytest
import torch
from torch import nn

from reidkit.training.depthwise import FastDepthwise


def compute_output_and_gradients(layer, x):
    y = layer(x)
    return y, *torch.autograd.grad((y * y.detach().cos()).sum(), [x, layer.weight])


@pytest.mark.parametrize("shape", [(8, 4), (9, 7), (2, 1)])
@pytest.mark.parametrize(("size", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1), (7, 2)])
def test_fast_gradients_equal_pytorch_gradients(shape, size, stride):
    torch.manual_seed(0)
    layer = nn.Conv2d(6, 6, size, stride, size // 2, groups=6, bias=False).double()
    x = torch.randn(3, 6, *shape, dtype=torch.double, requires_grad=True)
    with FastDepthwise():
        actual = compute_output_and_gradients(layer, x)
    assert "Depthwise" in actual[0].grad_fn.name()
    torch.testing.assert_close(actual, compute_output_and_gradients(layer, x))


@pytest.mark.parametrize(
    "overrides", [{"bias": True}, {"padding": 0}, {"padding": "same"}, {"dilation": 2}, {"groups": 3}]
)
def test_other_convolutions_use_the_default_gradients(overrides):
    layer = nn.Conv2d(6, 6, 5, **{"padding": 2, "groups": 6, "bias": False} | overrides)
    with FastDepthwise():
        assert "Depthwise" not in layer(torch.randn(1, 6, 12, 12)).grad_fn.name()
