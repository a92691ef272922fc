"""ResNet with each frozen BatchNorm folded into the convolution before it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d


def folded_conv(x: Tensor, conv: nn.Conv2d, norm: FrozenBatchNorm2d) -> Tensor:
    """`norm(conv(x))`. Scaling the small weight spares two passes over the large output.

    The gradient flows through the scale, so the parameter stays torchvision's own.
    """
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = norm.bias - norm.running_mean * scale
    return functional.conv2d(x, conv.weight * scale[:, None, None, None], bias, conv.stride, conv.padding)


class FoldedBackbone(nn.Module):
    """Runs the modules of a `BackboneWithFPN`, and returns the pyramid's levels from fine to coarse."""

    def __init__(self, stock: BackboneWithFPN) -> None:
        super().__init__()
        self.body = stock.body
        self.fpn = stock.fpn

    def stages(self) -> Iterator[tuple[str, nn.Sequential]]:
        return ((name, stage) for name, stage in self.body.items() if name.startswith("layer"))

    def freeze(self, trainable_stages: int) -> None:
        """Train the last stages only. As in torchvision, the stem counts as the first of five."""
        names = ["conv1", "layer1", "layer2", "layer3", "layer4"]
        for name, module in self.body.items():
            module.requires_grad_(name in names[len(names) - trainable_stages :])

    def forward(self, images: Tensor) -> list[Tensor]:
        # ReLU and max pooling commute, and this order leaves ReLU a quarter of the work.
        x = torch.relu(self.body.maxpool(folded_conv(images, self.body.conv1, self.body.bn1)))
        outputs = {}
        for name, stage in self.stages():
            for block in stage:
                x = _residual(x, block)
            if name in self.body.return_layers:
                outputs[name] = x
        return list(self.fpn(outputs).values())


def _residual(x: Tensor, block: nn.Module) -> Tensor:
    """A `BasicBlock` or a `Bottleneck`."""
    parts: dict[str, Any] = dict(block.named_children())
    *inner, last = [(parts[f"conv{n}"], parts[f"bn{n}"]) for n in (1, 2, 3) if f"conv{n}" in parts]
    shortcut = folded_conv(x, *parts["downsample"]) if "downsample" in parts else x
    for conv, norm in inner:
        x = folded_conv(x, conv, norm).relu_()
    return folded_conv(x, *last).add_(shortcut).relu_()
