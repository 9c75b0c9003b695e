"""Synthetic identities and scenes, made on the training device from uint8 crops (N, H, W, 4) with masks."""

import math

import torch
from torch import Tensor

from tools.distillation.data import TrainingData, sample_uniformly
from tools.distillation.masks import make_coordinates


def synthesize_identities(data: TrainingData, count: int) -> Tensor:
    """Return crops of new identities: the head, torso and legs of different people, with recoloured garments."""
    person, legs, other = (to_planes(data.crops[data.sample_rows(count)]) for _ in range(3))
    _, y = make_coordinates(person)
    below_waist = ((y - draw_uniform(person, 0.42, 0.68)) * 25).clamp(0, 1)
    below_neck = ((y - 0.14) * 25).clamp(0, 1)
    person = person.lerp(legs, below_waist * draw_bernoulli(person, 0.5))
    person = person.lerp(other, (1 - below_neck) * draw_bernoulli(person, 0.15))
    person = person.lerp(other, draw_uniform(person, 0.2, 0.5) * draw_bernoulli(person, 0.12))
    pixels, mask = person.split([3, 1], 1)
    top, bottom = mask * below_neck * (1 - below_waist), mask * below_waist

    texture = to_planes(sample_uniformly(data.backgrounds, count))
    shading = (0.7 + pixels.mean(1, keepdim=True) - pixels.mean((1, 2, 3), keepdim=True)).clamp(0.3, 1.2)
    pixels = pixels.lerp((texture * shading).clamp(0, 1), top * draw_bernoulli(pixels, 0.05))
    for region, probability in ((top, 0.45), (bottom, 0.35), (torch.ones_like(mask), 0.12)):
        pixels = pixels.lerp(recolor_pixels(pixels), region * draw_bernoulli(pixels, probability))
    # Most of the public crops show summer clothes, whereas dark winter clothes are the hardest to distinguish.
    is_dark = draw_bernoulli(pixels, 0.2)
    for region, probability in ((top, 1.0), (bottom, 0.6)):
        pixels = pixels.lerp(darken_pixels(pixels, region), region * is_dark * draw_bernoulli(pixels, probability))
    return (255 * torch.cat([pixels, mask], 1)).round().byte().permute(0, 2, 3, 1)


def change_scenes(crops: Tensor, backgrounds: Tensor, probability: float) -> Tensor:
    """Return RGB images (N, H, W, 3) from 0 to 255.

    Each gets another background with `probability`, and a bystander behind the person with a third of `probability`.
    """
    pixels, mask = to_planes(crops).split([3, 1], 1)
    background = to_planes(sample_uniformly(backgrounds, len(crops)))
    background = background.lerp(background.mean((1, 2, 3), keepdim=True), draw_uniform(pixels, 0, 0.6))
    scene = torch.where(draw_bernoulli(pixels, probability), background, pixels)
    # Rolled by half its width, another crop has half a person at each side. One side is used.
    shifts = (len(crops) // 2, -pixels.shape[2] // 16, pixels.shape[3] // 2)
    bystander, bystander_mask = (planes.roll(shifts, (0, 2, 3)) for planes in (pixels, mask))
    is_visible = (make_coordinates(pixels)[0] * draw_uniform(pixels, -1, 1) > 0) & draw_bernoulli(
        pixels, probability / 3
    )
    scene = scene.lerp(bystander, bystander_mask * is_visible)
    return scene.lerp(pixels, mask).mul_(255).permute(0, 2, 3, 1)


def recolor_pixels(pixels: Tensor) -> Tensor:
    """Rotate the hue, scale the saturation and the lightness, and tint 40% of the crops."""
    gray = pixels.mean(1, keepdim=True)
    chroma, angle = pixels - gray, draw_uniform(pixels, -math.pi, math.pi)
    chroma = chroma * angle.cos() + (chroma.roll(1, 1) - chroma.roll(-1, 1)) / 3**0.5 * angle.sin()
    gray = gray.clamp(1e-3, 1) ** draw_uniform(pixels, -0.9, 0.6).exp()
    tint = (0.35 * torch.randn_like(pixels[..., :1, :1]) * draw_bernoulli(pixels, 0.4)).exp()
    return ((gray + chroma * draw_uniform(pixels, 0.2, 1.6)) * tint * draw_uniform(pixels, -0.5, 0.2).exp()).clamp(0, 1)


def darken_pixels(pixels: Tensor, region: Tensor) -> Tensor:
    """Scale each crop so that its mean in `region` is that of dark cloth, and desaturate it."""
    gray = pixels.mean(1, keepdim=True)
    mean = (gray * region).sum((2, 3), keepdim=True) / region.sum((2, 3), keepdim=True).clamp(min=1)
    gain = (draw_uniform(pixels, 0.06, 0.25) / mean.clamp(min=0.01)).clamp(max=1)
    return gray.lerp(pixels, draw_uniform(pixels, 0.2, 1)) * gain


def to_planes(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2).contiguous() / 255


def draw_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(batch), 1, 1, 1, device=batch.device).uniform_(low, high)


def draw_bernoulli(batch: Tensor, probability: float) -> Tensor:
    return draw_uniform(batch, 0, 1) < probability
