"""RoIAlign as a weighted gather.

A bin averages 2×2 points, and each point interpolates between 2×2 cells, so a bin is a weighted sum of
16 rows of the pyramid's table. The gradient is the same sum with rows and bins exchanged.
"""

import math

import torch
from torch import Tensor
from torchvision.ops.poolers import LevelMapper

from rgr_data.detector.gather import weighted_gather
from rgr_data.detector.pyramid import Pyramid
from rgr_data.detector.stock import ROI_BINS, SAMPLES_PER_BIN


def roi_align(pyramid: Pyramid, strides: tuple[int, ...], boxes: Tensor, image: Tensor) -> Tensor:
    """torchvision's `MultiScaleRoIAlign`, with channels last: (boxes, bins, bins, channels)."""
    level = LevelMapper(int(math.log2(strides[0])), int(math.log2(strides[-1])))([boxes])
    start, height, width = pyramid.locate(level, image)
    left, top, right, bottom = (boxes / (strides[0] * 2**level)[:, None]).unbind(1)
    y, y_weight = _taps(top, bottom, height)
    x, x_weight = _taps(left, right, width)
    line = (start[:, None, None] + y * width[:, None, None]).int()
    rows = line[:, :, None, :, None] + x.int()[:, None, :, None, :]
    weights = y_weight[:, :, None, :, None] * x_weight[:, None, :, None, :]
    table = pyramid.table
    bins = weighted_gather(table, rows.flatten(3).flatten(0, 2), weights.flatten(3).flatten(0, 2))
    return bins.view(len(boxes), ROI_BINS, ROI_BINS, table.shape[1])


def _taps(low: Tensor, high: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Along one axis, the cells that each bin reads and their weights: (boxes, bins, 4) each."""
    count = ROI_BINS * SAMPLES_PER_BIN
    fractions = (torch.arange(count, dtype=low.dtype, device=low.device) + 0.5) / count
    points = low[:, None] + fractions * (high - low).clamp(min=1)[:, None]
    last = (cells - 1)[:, None]
    # As in torchvision, a point up to one cell outside takes the border's value, and beyond that zero.
    share = ((points >= -1) & (points <= last + 1)) / SAMPLES_PER_BIN
    points = points.clamp(min=0).minimum(last)
    before = points.long()
    past = points - before
    index = torch.stack([before, (before + 1).minimum(last)], dim=2)
    weight = torch.stack([1 - past, past], dim=2) * share[:, :, None]
    shape = (len(low), ROI_BINS, 2 * SAMPLES_PER_BIN)
    return index.view(shape), weight.view(shape)
