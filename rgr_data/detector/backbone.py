"""ResNet and its feature pyramid, with each frozen BatchNorm folded into the convolution before it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.backbone_utils import BackboneWithFPN

from rgr_data.detector.convolution import convolve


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
        x = torch.relu(self.body.maxpool(convolve(images, self.body.conv1, self.body.bn1)))
        outputs = []
        for name, stage in self.stages():
            for block in stage:
                x = _residual(x, block)
            if name in self.body.return_layers:
                outputs.append(x)
        return self._pyramid(outputs)

    def _pyramid(self, stages: list[Tensor]) -> list[Tensor]:
        """`FeaturePyramidNetwork`, with its pooled level on top."""
        levels: list[Tensor] = []
        above = None
        for x, (lateral,), (output,) in reversed(
            [*zip(stages, self.fpn.inner_blocks, self.fpn.layer_blocks, strict=True)]
        ):
            x = convolve(x, lateral)
            above = x if above is None else x.add_(functional.interpolate(above, x.shape[2:]))
            levels.insert(0, convolve(above, output))
        return [*levels, levels[-1][:, :, ::2, ::2]]


def _residual(x: Tensor, block: nn.Module) -> Tensor:
    """A `BasicBlock` or a `Bottleneck`."""
    parts: dict[str, Any] = dict(block.named_children())
    *inner, last = [(parts[f"conv{n}"], parts[f"bn{n}"]) for n in (1, 2, 3) if f"conv{n}" in parts]
    shortcut = convolve(x, *parts["downsample"]) if "downsample" in parts else x
    for conv, norm in inner:
        x = convolve(x, conv, norm).relu()
    return convolve(x, *last).add_(shortcut).relu_()
