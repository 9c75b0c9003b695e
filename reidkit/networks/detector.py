"""An anchor-free person detector: a backbone, a top-down feature pyramid, and a head at three strides."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from reidkit.networks.backbone import InputNormalization, create_imagenet_model
from reidkit.settings import Settings

STRIDES = (8, 16, 32)
MAX_LOG_SIZE = 6
PRIOR_LOGIT = -4.6  # a new network gives every cell a score of 0.01


class DetectorSpec(Settings):
    """The `network` part of a detector recipe."""

    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    height: int = Field(default=288, gt=0, multiple_of=32)
    width: int = Field(default=480, gt=0, multiple_of=32)
    channels: PositiveInt = 64


def _build_convolution(in_channels: int, out_channels: int, size: int = 1, groups: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(in_channels, out_channels, size, padding=size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(out_channels),
    ]


class _ResidualBlock(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__(
            *_build_convolution(channels, channels, 5, groups=channels),
            *_build_convolution(channels, 2 * channels),
            nn.ReLU(inplace=True),
            *_build_convolution(2 * channels, channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class DetectorNetwork(nn.Module):
    cells: Tensor

    def __init__(self, spec: DetectorSpec, pretrained: bool = False) -> None:
        super().__init__()
        self.spec, width = spec, spec.channels
        self.backbone = create_imagenet_model(spec.backbone, pretrained, features_only=True, out_indices=(-3, -2, -1))
        self.normalise = InputNormalization(self.backbone.pretrained_cfg)
        self.lateral = nn.ModuleList(
            nn.Sequential(*_build_convolution(channels, width)) for channels in self.backbone.feature_info.channels()
        )
        self.blend = nn.ModuleList(_ResidualBlock(width) for _ in STRIDES)
        outputs = [nn.Conv2d(width, 5, 1) for _ in STRIDES]
        for output in outputs:
            nn.init.normal_(output.weight, std=0.01)
            output.bias = nn.Parameter(torch.tensor([0, 0, 0.7, 1.5, PRIOR_LOGIT]))
        self.heads = nn.ModuleList(nn.Sequential(_ResidualBlock(width), nn.ReLU(), output) for output in outputs)
        self.register_buffer("cells", make_grid_cells(spec.height, spec.width), persistent=False)

    def predict(self, images: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (N, K, 4) and score logits (N, K), for the `make_grid_cells` of the images' size."""
        levels = self.backbone(self.normalise(images))
        coarser_level, outputs = None, []
        for index in reversed(range(len(STRIDES))):
            level = self.lateral[index](levels[index])
            if coarser_level is not None:
                level = level + nn.functional.interpolate(coarser_level, scale_factor=2.0)
            coarser_level = self.blend[index](level)
            outputs.append(self.heads[index](coarser_level).flatten(2))
        predictions = torch.cat(outputs[::-1], 2).float().transpose(1, 2)
        centers = cells[:, :2] + predictions[..., :2] * cells[:, 2:]
        half_sizes = predictions[..., 2:4].clamp(max=MAX_LOG_SIZE).exp() * (cells[:, 2:] / 2)
        return torch.cat([centers - half_sizes, centers + half_sizes], 2), predictions[..., 4]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits = self.predict(images, self.cells)
        return boxes, logits.sigmoid()


def make_grid_cells(height: int, width: int) -> Tensor:
    """Rows of centre x, centre y and stride, in the order of the detector's outputs."""
    return torch.tensor(
        [
            ((x + 0.5) * stride, (y + 0.5) * stride, stride)
            for stride in STRIDES
            for y in range(height // stride)
            for x in range(width // stride)
        ]
    )
