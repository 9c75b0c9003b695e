"""Person crops -> vectors: a backbone under one of four heads."""

from typing import Literal

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from reidkit.errors import UsageError
from reidkit.networks.backbone import Backbone, BackboneSpec
from reidkit.networks.can import AttentionLstm, Pooling


class EmbedderSpec(BackboneSpec):
    """The `network` part of an embedder recipe; configs/reference/embedder.yaml explains each setting."""

    head: Literal["stripes", "own", "can", "fc"] = "stripes"
    dimensions: PositiveInt = 256
    stripes: PositiveInt = 1
    batch_norm: bool = True
    pooling: Pooling = "attention"
    glimpses: PositiveInt = 8
    joined: tuple[PositiveInt, ...] = (2, 4, 8)
    scan: bool = False

    @model_validator(mode="after")
    def _check_joined_steps(self) -> "EmbedderSpec":
        if not self.joined or max(self.joined) > self.glimpses:
            raise ValueError(f"joined must name glimpses from 1 to {self.glimpses}")
        return self


class StripePooling(nn.Module):
    """Averages each horizontal stripe of the feature map separately, which preserves vertical position."""

    def __init__(self, channels: int, rows: int, stripes: int, dimensions: int) -> None:
        super().__init__()
        if rows % stripes:
            raise UsageError(f"network.stripes must divide the {rows} rows of the feature map")
        self.stripes = stripes
        self.project = nn.Linear(channels * stripes, dimensions, bias=False)

    def forward(self, feature_map: Tensor) -> Tensor:
        window = (feature_map.shape[2] // self.stripes, feature_map.shape[3])
        return self.project(nn.functional.avg_pool2d(feature_map, window).flatten(1))


class EmbedderNetwork(nn.Module):
    def __init__(self, spec: EmbedderSpec, pretrained: bool = False) -> None:
        super().__init__()
        self.spec = spec
        self.backbone = Backbone(spec, pretrained, own_head=spec.head == "own")
        self.head: nn.Module = nn.Identity()
        self.dimensions = self.backbone.shape[0] if spec.head == "own" else spec.dimensions
        if spec.head != "own":
            channels, rows, columns = self.backbone.shape
            width = spec.dimensions
            if spec.head == "stripes":
                self.head = StripePooling(channels, rows, spec.stripes, width)
            elif spec.head == "can":
                self.head = AttentionLstm(
                    self.backbone.shape, width, spec.glimpses, spec.joined, spec.pooling, spec.scan
                )
                self.dimensions *= len(spec.joined)
            else:
                hidden_layer = nn.Linear(channels * rows * columns, width)
                self.head = nn.Sequential(nn.Flatten(), hidden_layer, nn.ReLU(), nn.Linear(width, width))
        self.neck = nn.BatchNorm1d(self.dimensions) if spec.batch_norm else nn.Identity()

    def compute_features(self, images: Tensor) -> Tensor:
        """The vectors before they are scaled to unit length."""
        return self.neck(self.head(self.backbone(images)))

    def forward(self, images: Tensor) -> Tensor:
        return torch.nn.functional.normalize(self.compute_features(images).float())
