"""Soft foreground masks of person crops, for replacing backgrounds and recolouring garments."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

COLOR_BANDWIDTH, VERTICAL_BANDWIDTH, HORIZONTAL_BANDWIDTH = 0.05, 0.2, 1.5
KEY_STRIDE = 4


def make_coordinates(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Return x from -1 to 1 and y from 0 to 1, each broadcastable to `pixels` (N, C, H, W)."""
    x = torch.linspace(-1, 1, pixels.shape[3], device=pixels.device).view(1, 1, 1, -1)
    return x, torch.linspace(0, 1, pixels.shape[2], device=pixels.device).view(1, 1, -1, 1)


def estimate_masks(pixels: Tensor) -> Tensor:
    """Return (N, 1, H, W) foreground probabilities for RGB `pixels` (N, 3, H, W) from 0 to 1.

    A silhouette prior is averaged over the pixels of similar colour and height, so a colour that also occurs at the
    crop's sides is background. Unlike GrabCut, this has no boundary penalty, and keeps thin legs.
    """
    x, y = make_coordinates(pixels)
    half_width = 0.35 + 0.3 * ((y - 0.1) * 10).clamp(0, 1)
    prior = (0.5 + (half_width - x.abs()) * 2.5).clamp(0, 1)[:1]
    gray = pixels.mean(1, keepdim=True)
    color = (gray - 0.5 + 2.5 * (pixels - gray)) / COLOR_BANDWIDTH / 3**0.5
    position = torch.broadcast_tensors(x / HORIZONTAL_BANDWIDTH, (y - 0.5) / VERTICAL_BANDWIDTH, gray)[:2]
    features = torch.cat([color, *position], 1)
    keys, values = (plane[..., 1::KEY_STRIDE, 2::KEY_STRIDE].flatten(2) for plane in (features, prior))
    # The softmax of q.k - |k|^2 / 2 over the keys is a normalised Gaussian kernel.
    logits = torch.baddbmm(-0.5 * keys.square().sum(1, keepdim=True), features.flatten(2).mT, keys)
    smoothed_prior = (logits.softmax(2) @ values.flatten()).view_as(gray)
    evidence = avg_pool2d(0.8 * smoothed_prior + 0.2 * prior, 5, 1, 2, count_include_pad=False)
    torso = (1.5 - 5 * x.abs()).clamp(0, 1) * ((0.25 - (y - 0.38).abs()) * 20).clamp(0, 1)
    return ((evidence - 0.56) * 9).clamp(0, 1).maximum(torso)
