"""Random augmentation of whole batches, on the training device.

The two public functions take and return (N, H, W, 3) pixels from 0 to 255. The private ones take (N, 3, H, W) from 0
to 1, and may modify it in place.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from reidkit.runtime.card import PADDING
from reidkit.training.recipe import Augment


def augment_crops(images: Tensor, settings: Augment) -> Tensor:
    pixels = _jitter_boxes(_to_planes(images), settings.shift, settings.zoom)
    if settings.background:
        pixels = _recolor_background(pixels, settings.background)
    if settings.erase:
        pixels = _add_occluder(pixels, settings.erase)
    if settings.camera:
        pixels = _simulate_camera(pixels, settings.camera)
    if settings.grey:
        pixels = _convert_to_gray(pixels, settings.grey)
    if settings.partial:
        pixels = _truncate_body(pixels, settings.partial)
    return pixels.mul_(255).permute(0, 2, 3, 1)


def augment_scenes(images: Tensor) -> Tensor:
    return _simulate_camera(_to_planes(images), 1.0, blur=0.5).mul_(255).permute(0, 2, 3, 1)


def _to_planes(images: Tensor) -> Tensor:
    """Copies to planar layout, since a CPU cannot vectorise over three interleaved channels."""
    return images.permute(0, 3, 1, 2).contiguous() / 255


def _sample_uniform(pixels: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return low + (high - low) * torch.rand(len(pixels), channels, 1, 1, device=pixels.device)


def _sample_bernoulli(pixels: Tensor, probability: float) -> Tensor:
    return _sample_uniform(pixels, 0, 1) < probability


def _sample_rows(pixels: Tensor, fraction: float) -> Tensor:
    """Select rows for an augmentation that is too costly for all. The count is fixed, as a CUDA graph requires."""
    return torch.rand(len(pixels), device=pixels.device).argsort()[: math.ceil(fraction * len(pixels))]


def _make_coordinates(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the x and y of the pixel centres, from -1 to 1."""
    y, x = ((2 * torch.arange(size, device=pixels.device) + 1) / size - 1 for size in pixels.shape[2:])
    return x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)


def _jitter_boxes(pixels: Tensor, shift: float, zoom: float) -> Tensor:
    """Flip half of the crops, and shift and scale them as an inaccurate bounding box would."""
    x, y = _make_coordinates(pixels)
    x = x * (1 - 2 * _sample_bernoulli(pixels, 0.5).float()) * _sample_uniform(pixels, -2 * zoom, 1.5 * zoom).exp()
    y = y * _sample_uniform(pixels, -zoom, zoom).exp()
    x, y = torch.broadcast_tensors(
        x + 2 * _sample_uniform(pixels, -shift, shift), y + 2 * _sample_uniform(pixels, -shift, shift)
    )
    return grid_sample(pixels, torch.stack([x[:, 0], y[:, 0]], 3), padding_mode="border", align_corners=False)


def _recolor_background(pixels: Tensor, probability: float) -> Tensor:
    """Shift the colour outside an approximate silhouette, so that the background does not predict the identity."""
    x, y = _make_coordinates(pixels)
    outline = 0.3 + 0.35 * ((y + 0.8) * 5).clamp(0, 1) - 0.15 * (y * 2).clamp(0, 1)
    background_mask = ((x.abs() - outline) * 5).clamp(0, 1) * _sample_bernoulli(pixels, probability)
    return (
        pixels + background_mask * (_sample_uniform(pixels, -0.2, 0.3) + _sample_uniform(pixels, -0.12, 0.12, 3))
    ).clamp(0, 1)


def _add_occluder(pixels: Tensor, probability: float) -> Tensor:
    """Cover a rectangle with a flat colour, or with a part of another crop."""
    x, y = _make_coordinates(pixels)
    in_columns = (x - _sample_uniform(pixels, -1, 1)).abs() < _sample_uniform(pixels, 0.15, 0.9)
    in_rows = (y - _sample_uniform(pixels, -1, 1)).abs() < _sample_uniform(pixels, 0.15, 0.55)
    other_crops = pixels.roll((len(pixels) // 2, pixels.shape[3] // 2), (0, 3))
    flat_color = _sample_uniform(pixels, 0, 0.7) + _sample_uniform(pixels, 0, 0.3, 3)
    occluder = torch.where(_sample_bernoulli(pixels, 0.5), other_crops, flat_color)
    return torch.where(in_columns & in_rows & _sample_bernoulli(pixels, probability), occluder, pixels)


def _convert_to_gray(pixels: Tensor, probability: float) -> Tensor:
    """Convert with random channel weights, since camera sensors differ."""
    red, green, blue = (_sample_uniform(pixels, -0.5, 0.5).exp() * fraction for fraction in (0.299, 0.587, 0.114))
    channel_weights = torch.cat([red, green, blue], 1) / (red + green + blue)
    return torch.where(_sample_bernoulli(pixels, probability), (pixels * channel_weights).sum(1, keepdim=True), pixels)


def _truncate_body(pixels: Tensor, probability: float) -> Tensor:
    """Replace the legs, or in 12% of cases the head, with padding, and jitter the scale of the visible part."""
    x, y = _make_coordinates(pixels)
    is_truncated, is_top_truncated = _sample_bernoulli(pixels, probability), _sample_bernoulli(pixels, 0.12)
    source_y = (y + 1) * torch.where(
        is_truncated & ~is_top_truncated, _sample_uniform(pixels, -0.15, 0.15), 0
    ).exp() - 1
    grid = torch.stack([axis[:, 0] for axis in torch.broadcast_tensors(x, source_y)], 3)
    rescaled = grid_sample(pixels, grid, padding_mode="border", align_corners=False)
    padding_mask = torch.where(
        is_top_truncated, source_y < _sample_uniform(pixels, -0.8, -0.3), source_y > _sample_uniform(pixels, -0.4, 0.65)
    )
    return rescaled.masked_fill_(is_truncated & padding_mask, PADDING / 255)


def _simulate_camera(pixels: Tensor, strength: float, blur: float = 1.0) -> Tensor:
    """Randomise the resolution, saturation, gamma, exposure, colour cast and noise."""
    for factor, probability in ((2, 0.35 * blur), (4, 0.2 * blur**2)):
        rows = _sample_rows(pixels, probability * strength)
        selected = pixels.index_select(0, rows)
        blurred = interpolate(avg_pool2d(selected, factor), pixels.shape[2:], mode="bilinear")
        pixels.index_copy_(0, rows, selected.lerp_(blurred, _sample_uniform(selected, 0.4, 1)))

    def sample_gain(max_log_gain: float, channels: int = 1) -> Tensor:
        return _sample_uniform(pixels, -max_log_gain * strength, max_log_gain * strength, channels).exp()

    pixels.lerp_(pixels.mean(1, keepdim=True), 1 - sample_gain(0.4)).clamp_(1e-4, 1)
    pixels.log_().mul_(sample_gain(0.4)).exp_().mul_(sample_gain(0.35) * sample_gain(0.12, 3))
    noise = _sample_uniform(pixels, 0, 0.03) * _sample_bernoulli(pixels, 0.4 * strength)
    return pixels.addcmul_(torch.randn_like(pixels[:1]), noise).clamp_(0, 1)
