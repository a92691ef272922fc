"""Each way to convolve against torch's own, forwards and backwards."""

import pytest
import torch
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

from rgr_data.detector import winograd
from rgr_data.detector.convolution import convolve


def assert_same(ours, theirs, inputs, tolerance):
    upstream = torch.randn_like(theirs)
    # Like a pyramid level, it has no gradient in one image and in most of another.
    upstream[0], upstream[1, :, 2:] = 0, 0
    found, expected = ([y, *torch.autograd.grad(y, inputs, upstream)] for y in (ours, theirs))
    for value, reference in zip(found, expected, strict=True):
        torch.testing.assert_close(value, reference, rtol=0, atol=tolerance * reference.abs().max().item())


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 2e-5)])
@pytest.mark.parametrize("size", [(1, 1), (4, 8), (5, 3), (19, 26)])
@pytest.mark.parametrize("group", [1, 3000, 10**6], ids=["rows of tiles", "bands", "whole batch"])
def test_winograd(monkeypatch, dtype, tolerance, size, group):
    monkeypatch.setattr(winograd, "GROUP", group)
    torch.manual_seed(0)
    conv = nn.Conv2d(5, 3, 3, padding=1, dtype=dtype)
    x = torch.randn(3, 5, *size, dtype=dtype, requires_grad=True)
    assert_same(
        winograd.winograd_conv(x, conv.weight, conv.bias), conv(x), [x, *conv.parameters()], tolerance
    )


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "size"),
    [(128, 3, 1, (30, 27)), (8, 3, 1, (9, 6)), (8, 3, 2, (9, 6)), (1024, 1, 2, (3, 4)), (8, 1, 2, (9, 6))],
    ids=["winograd", "product", "strided product", "wide 1×1", "torch"],
)
def test_a_folded_norm_equals_the_two_layers(channels, kernel, stride, size):
    torch.manual_seed(0)
    conv = nn.Conv2d(channels, channels, kernel, stride, kernel // 2, bias=False)
    norm = FrozenBatchNorm2d(channels, eps=0.1)
    for buffer in norm.buffers():
        buffer.uniform_(0.5, 2)
    x = torch.randn(3, channels, *size, requires_grad=True)
    assert_same(convolve(x, conv, norm), norm(conv(x)), [x, conv.weight], 2e-5)


def test_winograd_without_any_gradient():
    x, weight = torch.randn(1, 2, 5, 5, requires_grad=True), torch.randn(3, 2, 3, 3, requires_grad=True)
    output = winograd.winograd_conv(x, weight, torch.zeros(3))
    assert not any(g.any() for g in torch.autograd.grad(output, [x, weight], torch.zeros_like(output)))
