"""A 3×3 convolution with a quarter of the multiplications: Winograd's F(4×4, 3×3).

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Each 4×4 tile of the output is
`OUTPUT @ ((KERNEL @ g) * (INPUT @ d))`, where g is the kernel and d the 6×6 tile of the input around it.
Summed over channels, the product in the middle is 36 matrix products. It is exact in real numbers; in
fp32 it rounds to about five digits, and half precision is too coarse for it.

Maps here have their channels last: (images, height, width, channels).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

TILE = 4
WINDOW = TILE + 2
# Numbers per group of tiles, few enough that its intermediate results stay in the cache.
GROUP = 1 << 21


def _evaluation(coefficients: int) -> np.ndarray:
    """Evaluates a polynomial at five points and infinity."""
    return np.vstack(
        [np.vander([0, 1, -1, 2, -0.5], coefficients, increasing=True), np.eye(coefficients)[-1]]
    )


OUTPUT, KERNEL, INPUT = (
    torch.from_numpy(np.kron(along_one_axis, along_one_axis))
    for along_one_axis in (
        _evaluation(TILE).T,
        _evaluation(3),
        np.linalg.inv(_evaluation(WINDOW)).T.round(14),
    )
)


def winograd_conv(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`conv2d(x, weight, bias, padding=1)`."""
    return _Convolution.apply(x.permute(0, 2, 3, 1), weight, bias).permute(0, 3, 1, 2)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, _spread(weight).mT, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        for_x, for_weight = _gradients(x, _spread(weight), gradient)
        for_bias = gradient.sum((0, 1, 2)) if ctx.needs_input_grad[2] else None
        return for_x, for_weight, for_bias


def _spread(weight: Tensor) -> Tensor:
    """The kernels in Winograd's domain: (36, outputs, inputs)."""
    return (KERNEL.to(weight) @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, *weight.shape[:2])


def _convolve(x: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
    result = x.new_empty(*x.shape[:3], kernels.shape[2])
    for images, rows in _groups(x, result.shape[3]):
        products = torch.bmm(_transform(INPUT, _tiles(x[images], rows, border=1)).transpose(0, 1), kernels)
        tiles = _transform(OUTPUT, products.transpose(0, 1))
        part = result[images, rows]
        count, height, width, channels = part.shape
        grid = tiles.view(count, _count(height), _count(width), TILE, TILE, channels).transpose(2, 3)
        torch.add(grid.flatten(3, 4).flatten(1, 2)[:, :height, :width], bias, out=part)
    return result


def _gradients(x: Tensor, kernels: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """For the input and the weight: the steps of `_convolve`, transposed and in reverse.

    A pyramid level has a gradient only under sampled anchors and regions, so tiles without one are skipped.
    """
    count, height, width, inputs = x.shape
    for_x = x.new_zeros(count, TILE * _count(height) + 2, TILE * _count(width) + 2, inputs)
    cells = torch.arange(for_x[..., 0].numel()).view(for_x.shape[:3])
    windows = cells.unfold(1, WINDOW, TILE).unfold(2, WINDOW, TILE).reshape(-1, WINDOW**2)
    padded = functional.pad(x, (0, 0, 1, for_x.shape[2] - width - 1, 1, for_x.shape[1] - height - 1)).flatten(
        0, 2
    )
    tiles = _tiles(gradient, slice(0, height), border=0)
    for_kernels = torch.zeros_like(kernels)
    lowest, highest = tiles.flatten(1).aminmax(dim=1)
    active = ((lowest != 0) | (highest != 0)).nonzero()[:, 0]
    for group in active.split(max(1, GROUP // (WINDOW**2 * max(kernels.shape[1:])))):
        rows = windows[group].flatten()
        upstream = _transform(OUTPUT.T, tiles.index_select(0, group)).transpose(0, 1)
        around = _transform(INPUT, padded.index_select(0, rows).view(len(group), WINDOW**2, inputs))
        for_kernels.baddbmm_(upstream.mT, around.transpose(0, 1))
        for_windows = _transform(INPUT.T, torch.bmm(upstream, kernels).transpose(0, 1))
        for_x.view(-1, inputs).index_add_(0, rows, for_windows.flatten(0, 1))
    for_weight = (KERNEL.T.to(x) @ for_kernels.flatten(1)).view(3, 3, *kernels.shape[1:]).permute(2, 3, 0, 1)
    return for_x[:, 1 : height + 1, 1 : width + 1].contiguous(), for_weight


def _count(pixels: int) -> int:
    return -(-pixels // TILE)


def _groups(x: Tensor, outputs: int) -> Iterator[tuple[slice, slice]]:
    """Images and rows: several small images at once, or a large one in bands."""
    count, height, width, inputs = x.shape
    tile_rows = max(1, GROUP // (WINDOW**2 * _count(width) * max(inputs, outputs)))
    together, bands = max(1, tile_rows // _count(height)), -(-_count(height) // tile_rows)
    band = TILE * -(-_count(height) // bands)
    for image in range(0, count, together):
        for top in range(0, height, band):
            yield slice(image, image + together), slice(top, min(top + band, height))


def _tiles(x: Tensor, rows: slice, border: int) -> Tensor:
    """The tiles of some rows, each with a border, zero outside the map: (tiles, pixels, channels)."""
    top, bottom = rows.start - border, rows.start + TILE * _count(rows.stop - rows.start) + border
    margins = 0, 0, border, -x.shape[2] % TILE + border, max(0, -top), max(0, bottom - x.shape[1])
    side = TILE + 2 * border
    windows = functional.pad(x[:, max(0, top) : bottom], margins).unfold(1, side, TILE).unfold(2, side, TILE)
    return windows.permute(0, 1, 2, 4, 5, 3).reshape(-1, side**2, x.shape[3])


def _transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    return torch.bmm(matrix.to(tiles).expand(len(tiles), -1, -1), tiles)
