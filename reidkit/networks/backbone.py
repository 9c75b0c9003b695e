"""Backbones: ImageNet networks and OSNet, up to their last feature map."""

import logging
from typing import Any, Literal

import timm
import torch
import torchvision
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from reidkit.errors import ReidkitError, UsageError
from reidkit.networks.osnet import SCALE_FACTORS, OSNet
from reidkit.settings import Settings

# timm warns of the classifier's weights whenever only a model's features are asked for.
logging.getLogger("timm.models._builder").addFilter(lambda record: "Unexpected keys" not in record.getMessage())

IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class InputNormalization(nn.Module):
    """(N, H, W, 3) pixels from 0 to 255 -> (N, 3, H, W), scaled as the ImageNet weights expect."""

    mean: Tensor
    scale: Tensor

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]).view(1, 3, 1, 1))
        self.register_buffer("scale", 1 / (255 * torch.tensor(config["std"]).view(1, 3, 1, 1)))

    def forward(self, images: Tensor) -> Tensor:
        return (images.float().permute(0, 3, 1, 2) - self.mean) * self.scale


class AlexNet(nn.Module):
    """torchvision's AlexNet, with the two methods of a timm model that `Backbone` calls."""

    pretrained_cfg = IMAGENET_STATISTICS

    def __init__(self, pretrained: bool, drop_rate: float = 0.5) -> None:
        super().__init__()
        full_model = torchvision.models.alexnet(
            weights="DEFAULT" if pretrained else None, dropout=drop_rate, progress=False
        )
        self.features = full_model.features[:-1]
        self.pool5: nn.Module = full_model.features[-1]
        self.fc7 = nn.Sequential(nn.Flatten(), *full_model.classifier[:-1])

    def forward_features(self, pixels: Tensor) -> Tensor:
        return self.pool5(self.features(pixels))

    def forward_head(self, feature_map: Tensor, pre_logits: bool) -> Tensor:
        return self.fc7(feature_map)


def create_imagenet_model(name: str, pretrained: bool, **options: Any) -> Any:
    """Return AlexNet, OSNet or any timm model. Raises if `pretrained` is set and the weights are unavailable."""
    if name in SCALE_FACTORS:
        if pretrained:
            raise UsageError(f"backbone {name!r} has no ImageNet weights; set start_from, or --set pretrained=false")
        return OSNet(SCALE_FACTORS[name])
    if name != "alexnet" and not timm.is_model(name):
        raise UsageError(f"backbone {name!r} is not alexnet, osnet, osnet_192 or a timm model")
    try:
        if name == "alexnet":
            return AlexNet(pretrained, **options)
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # each downloader has errors of its own
        if not pretrained:
            raise
        error_message = str(error).strip().partition("\n")[0]
        raise ReidkitError(
            f"cannot get the ImageNet weights of {name} ({error_message}); "
            "for random initial weights, use --set pretrained=false"
        ) from error


class BackboneSpec(Settings):
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    height: int = Field(default=128, ge=16, le=1024)
    width: int = Field(default=64, ge=16, le=1024)
    crop: PositiveInt | None = None
    instance_norm: bool = False
    layer: Literal["pool5", "conv5"] = "pool5"
    last_stride: int = Field(default=2, ge=1, le=2)
    relu: bool = False
    dropout: float = Field(default=0, ge=0, lt=1)


class Backbone(nn.Module):
    """Images -> a feature map (N, channels, rows, columns), or with `own_head` the model's last hidden layer."""

    def __init__(self, spec: BackboneSpec, pretrained: bool, own_head: bool) -> None:
        super().__init__()
        height, width = min(spec.crop or spec.height, spec.height), min(spec.crop or spec.width, spec.width)
        top, left = (spec.height - height) // 2, (spec.width - width) // 2
        self.window = (slice(top, top + height), slice(left, left + width))
        options: dict[str, Any] = {"drop_rate": spec.dropout}
        if spec.backbone != "alexnet":
            options["num_classes"] = 0
            config = timm.get_pretrained_cfg(spec.backbone) if timm.is_model(spec.backbone) else None
            if config and config.fixed_input_size:
                options["img_size"] = (height, width)
        self.model = create_imagenet_model(spec.backbone, pretrained, **options)
        self.normalise = InputNormalization(getattr(self.model, "pretrained_cfg", IMAGENET_STATISTICS))
        # Normalises each crop's exposure and colour cast, which depend on the camera. The name is a checkpoint key.
        self.even_out = nn.InstanceNorm2d(3, eps=1e-3, affine=True) if spec.instance_norm else nn.Identity()
        self.own_head = own_head
        if spec.layer == "conv5" and not own_head:
            if spec.backbone != "alexnet":
                raise UsageError("network.layer: only alexnet has a conv5")
            self.model.pool5 = nn.Identity()
        if spec.relu:
            use_relu(self.model)

        self.eval()
        blank_image = torch.zeros(1, spec.height, spec.width, 3)
        try:
            self._prune_and_set_stride(self._trace_modules(blank_image), spec.last_stride)
            with torch.no_grad():
                self.shape: tuple[int, ...] = tuple(self(blank_image).shape[1:])
        except RuntimeError as error:
            raise UsageError(f"{spec.backbone} does not run at {spec.height}x{spec.width}: {error}") from None
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        pixels = self.even_out(self.normalise(images)[:, :, self.window[0], self.window[1]])
        feature_map = self.model.forward_features(pixels.contiguous(memory_format=torch.channels_last))
        if self.own_head:
            return self.model.forward_head(feature_map, pre_logits=True)
        if feature_map.ndim == 3:  # a transformer's tokens
            feature_map = feature_map[:, self.model.num_prefix_tokens :].unflatten(1, self.model.patch_embed.grid_size)
        elif getattr(self.model, "output_fmt", None) != "NHWC":
            return feature_map
        return feature_map.permute(0, 3, 1, 2)

    def _trace_modules(self, images: Tensor) -> dict[nn.Module, Any]:
        """Return every module that runs, in execution order, with its output."""
        outputs: dict[nn.Module, Any] = {}
        hooks = [
            module.register_forward_hook(lambda module, _, output: outputs.__setitem__(module, output))
            for module in self.model.modules()
        ]
        with torch.no_grad():
            self(images)
        for hook in hooks:
            hook.remove()
        return outputs

    def _prune_and_set_stride(self, outputs: dict[nn.Module, Any], last_stride: int) -> None:
        """Remove the layers that never run, and set the stride of the last downsampling layer."""
        for name, child in self.model.named_children():
            if not any(module in outputs for module in child.modules()):
                setattr(self.model, name, nn.Identity())
        layer_types = (nn.Conv2d, nn.AvgPool2d, nn.MaxPool2d)
        strided = [module for module in outputs if isinstance(module, layer_types) and module.stride in (2, (2, 2))]
        for module in strided if last_stride == 1 else ():
            if outputs[module].shape[2:] == outputs[strided[-1]].shape[2:]:
                module.stride = (1, 1)
                if not isinstance(module, nn.Conv2d):
                    module.kernel_size, module.padding = 1, 0


def use_relu(model: nn.Module) -> None:
    """ReLU fuses into convolutions in every runtime, and quantises well. Hard swish does neither."""
    for name, child in model.named_children():
        if isinstance(child, nn.Hardswish):
            setattr(model, name, nn.ReLU(inplace=True))
        else:
            use_relu(child)
