"""Regions that an earlier detector half believed in are not taught as pure background."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from rgr_data.detector.samples import Samples, Target


def graded_labels(samples: Samples, targets: list[Target], count: int, min_iou: float) -> Tensor:
    """What cross-entropy aims at: the samples' labels or, given hints, probabilities (samples, count).

    A background sample on a hint is that class with the hint's score. So the old detector's doubts are
    distilled from its cached boxes, and it never runs during training.
    """
    hinted = [(image, target.hints) for image, target in enumerate(targets) if target.hints]
    if not hinted:
        return samples.label
    boxes, labels, scores = map(torch.cat, zip(*(hints for _, hints in hinted), strict=True))
    images = torch.cat([torch.full_like(hints.labels, image) for image, hints in hinted])
    free = (samples.image[:, None] == images) & (samples.label[:, None] == 0)
    claims = scores * (free & (box_iou(samples.corners, boxes) >= min_iou))
    shares = claims.new_zeros(len(claims), count).scatter_reduce(1, labels.expand_as(claims), claims, "amax")
    shares /= shares.sum(dim=1, keepdim=True).clamp(min=1)
    return shares + functional.one_hot(samples.label, count) * (1 - shares.sum(dim=1, keepdim=True))
