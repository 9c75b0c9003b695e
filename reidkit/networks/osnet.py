"""OSNet (Zhou et al., ICCV 2019) in the layout of Intel's person-reidentification-retail-0277.

Intel publishes the weights with batch normalisation folded into the convolutions, so this network has none.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

STREAM_COUNT = 4
STAGE_CHANNELS = (64, 256, 384, 512)
SCALE_FACTORS = {"osnet": 2.0, "osnet_192": 1.5}
"""By backbone name, the factor by which a 128x64 crop is upsampled. Intel's weights are trained for 2."""
UNSCALED_GRID = (8, 4)


class ChannelGate(nn.Module):
    """Scales each channel by a function of the channel means."""

    def __init__(self, channels: int, use_group_norm: bool) -> None:
        super().__init__()
        hidden_channels = channels // 16
        self.layers: nn.Module = (
            nn.GroupNorm(16, channels)
            if use_group_norm
            else nn.Sequential(
                nn.Conv2d(channels, hidden_channels, 1), nn.ReLU(), nn.Conv2d(hidden_channels, channels, 1)
            )
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.layers(features.mean((2, 3), keepdim=True)).sigmoid().to(features.dtype)


class OmniScaleBlock(nn.Module):
    """A residual bottleneck that sums streams of 1 to STREAM_COUNT separable convolutions under one shared gate."""

    def __init__(self, in_channels: int, out_channels: int, use_group_norm: bool) -> None:
        super().__init__()
        channels = out_channels // 4
        self.reduce = _build_pointwise_layer(in_channels, channels)
        self.streams = nn.ModuleList(
            nn.Sequential(*(_build_separable_layer(channels) for _ in range(depth + 1)))
            for depth in range(STREAM_COUNT)
        )
        self.gate = ChannelGate(channels, use_group_norm)
        self.expand = nn.Conv2d(channels, out_channels, 1)
        self.shortcut = nn.Identity() if in_channels == out_channels else nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        reduced = self.reduce(features)
        first_output, *other_outputs = [self.gate(stream(reduced)) for stream in self.streams]
        return (self.expand(sum(other_outputs, first_output)) + self.shortcut(features)).relu()


class SpatialWeights(nn.Module):
    """A learned weight per channel and position, which makes the average pooling that follows a weighted one."""

    def __init__(self, channels: int, scale_factor: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels, *(round(scale_factor * size) for size in UNSCALED_GRID)))

    def forward(self, features: Tensor) -> Tensor:
        return features * self.weight


class OSNet(nn.Module):
    """Takes 128x64 crops and upsamples them. Has the two methods of a timm model that `Backbone` calls."""

    def __init__(self, scale_factor: float) -> None:
        super().__init__()
        self.scale_factor = scale_factor
        self.stem = nn.Sequential(
            nn.InstanceNorm2d(3, affine=True),
            nn.Conv2d(3, STAGE_CHANNELS[0], 7, 2, 3, bias=False),
            nn.InstanceNorm2d(STAGE_CHANNELS[0], affine=True),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
        )
        self.stages = nn.Sequential()
        for in_channels, channels in pairwise(STAGE_CHANNELS):
            self.stages.append(OmniScaleBlock(in_channels, channels, use_group_norm=False))
            self.stages.append(OmniScaleBlock(channels, channels, use_group_norm=True))
            self.stages.append(_build_pointwise_layer(channels, channels))
            is_last = channels == STAGE_CHANNELS[-1]
            self.stages.append(SpatialWeights(channels, scale_factor) if is_last else nn.AvgPool2d(2))

    def forward_features(self, pixels: Tensor) -> Tensor:
        features = self.stem(interpolate(pixels, scale_factor=self.scale_factor, mode="bilinear"))
        # Instance normalisation returns the channels-first memory format, in which depthwise convolutions are slower.
        return self.stages(features.contiguous(memory_format=torch.channels_last))

    def forward_head(self, features: Tensor, pre_logits: bool) -> Tensor:
        return features.mean((2, 3))


def _build_pointwise_layer(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 1), nn.ReLU(inplace=True))


def _build_separable_layer(channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, channels, 1, bias=False),
        nn.Conv2d(channels, channels, 3, padding=1, groups=channels),
        nn.ReLU(inplace=True),
    )
