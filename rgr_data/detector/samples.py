"""The anchors and regions that enter the loss, and their unreduced losses."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, BoxCoder, Matcher
from torchvision.ops import box_iou

BACKGROUND = -1


class Target(NamedTuple):
    """One image's objects: corners (n, 4) and labels (n,), which count from 1."""

    boxes: Tensor
    labels: Tensor


class SampleLosses(NamedTuple):
    """One entry per sampled anchor or region. Their means are torchvision's losses."""

    image: Tensor
    """The sample's position in the batch."""
    box: Tensor
    """The position of its matched box in that image's target, or `BACKGROUND`."""
    classification: Tensor
    regression: Tensor
    """Zero for the background."""


class Samples(NamedTuple):
    image: Tensor
    candidate: Tensor
    """Position among the image's candidates."""
    box: Tensor
    label: Tensor
    corners: Tensor
    goal: Tensor
    """The matched box's corners; for the background, the sample's own."""

    def losses(self, classification: Tensor, deltas: Tensor, coder: BoxCoder) -> SampleLosses:
        wanted = coder.encode_single(self.goal, self.corners)
        errors = functional.smooth_l1_loss(deltas, wanted, beta=1 / 9, reduction="none").sum(dim=1)
        return SampleLosses(self.image, self.box, classification, errors * (self.label > 0))


def draw_samples(
    candidates: list[Tensor],
    targets: list[Target],
    matcher: Matcher,
    sampler: BalancedPositiveNegativeSampler,
) -> Samples:
    """Match and sample each image's candidates, drawing the random numbers that torchvision would."""
    parts = []
    for image, (corners, target) in enumerate(zip(candidates, targets, strict=True)):
        if len(target.boxes):
            matches = matcher(box_iou(target.boxes, corners))
        else:
            matches = torch.full((len(corners),), BACKGROUND, device=corners.device)
        # The matcher says -2 for "ignore" and -1 for background; the sampler wants -1, 0, and 1 for objects.
        (positive,), (negative,) = sampler([(matches + 1).clamp(max=1)])
        index = (positive | negative).nonzero()[:, 0]
        box, corners = matches[index], corners[index]
        # Index -1 reads the row that is appended here.
        label = functional.pad(target.labels, (0, 1))[box]
        goal = torch.where(label[:, None] > 0, functional.pad(target.boxes, (0, 0, 0, 1))[box], corners)
        parts.append((torch.full_like(index, image), index, box, label, corners, goal))
    return Samples(*(torch.cat(column) for column in zip(*parts, strict=True)))
