"""Run a convolution, and the frozen BatchNorm after it, by whichever way is fastest for its shape.

The limits below were measured on an AVX2 processor in fp32. Mixed precision and GPUs always use torch's
own kernels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import FrozenBatchNorm2d

from rgr_data.detector.winograd import winograd_conv

# With fewer channels, Winograd's transforms of the map cost more than they save.
WINOGRAD_CHANNELS = 128
# With fewer pixels per channel, so does its transform of the kernels.
WINOGRAD_PIXELS_PER_CHANNEL = 6
# With fewer output pixels, oneDNN spends much of its time rearranging the weights.
FEW_PIXELS = 512
# With fewer input channels, oneDNN's 1×1 is as fast as a product.
WIDE_INPUT = 1024


def convolve(x: Tensor, conv: nn.Conv2d, norm: FrozenBatchNorm2d | None = None) -> Tensor:
    """`norm(conv(x))`. Folding the norm into the small weight spares two passes over the large output.

    The gradient flows through the fold, so the parameter stays torchvision's own.
    """
    scale, bias = _affine(norm) if norm else (None, conv.bias)
    assert bias is not None
    if x.device.type == "cpu" and not torch.is_autocast_enabled("cpu"):
        pixels, channels = x[:, 0].numel() // conv.stride[0] ** 2, conv.out_channels
        # oneDNN's weight gradient is slower than a matrix product: for 3×3, up to five times.
        learns = conv.weight.requires_grad and torch.is_grad_enabled()
        if conv.kernel_size == (3, 3):
            if (
                conv.stride == (1, 1)
                and WINOGRAD_CHANNELS <= channels <= pixels / WINOGRAD_PIXELS_PER_CHANNEL
            ):
                return winograd_conv(x, _folded(conv.weight, scale), bias)
            if learns or pixels < FEW_PIXELS:
                product = _as_product(x, conv)
                return (product + bias if scale is None else bias.addcmul(product, scale)).permute(0, 3, 1, 2)
        if conv.kernel_size == (1, 1) and learns and conv.in_channels >= WIDE_INPUT:
            read = x[:, :, :: conv.stride[0], :: conv.stride[1]] if conv.stride != (1, 1) else x
            weight = _folded(conv.weight, scale).flatten(1)
            return functional.linear(read.permute(0, 2, 3, 1).contiguous(), weight, bias).permute(0, 3, 1, 2)
    return functional.conv2d(x, _folded(conv.weight, scale), bias, conv.stride, conv.padding)


def _affine(norm: FrozenBatchNorm2d) -> tuple[Tensor, Tensor]:
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return scale, norm.bias - norm.running_mean * scale


def _folded(weight: Tensor, scale: Tensor | None) -> Tensor:
    return weight if scale is None else weight * scale[:, None, None, None]


def _as_product(x: Tensor, conv: nn.Conv2d) -> Tensor:
    """A 3×3 convolution without its bias, as each pixel's nine neighbours times the weight. Channels last."""
    padded = functional.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    cells = torch.arange(padded[..., 0].numel()).view(padded.shape[:3])
    neighbours = cells.unfold(1, 3, conv.stride[0]).unfold(2, 3, conv.stride[1])
    patches = padded.flatten(0, 2).index_select(0, neighbours.flatten()).view(*neighbours.shape[:3], -1)
    return functional.linear(patches, conv.weight.permute(0, 2, 3, 1).flatten(1))
