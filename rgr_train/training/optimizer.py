"""The optimizer and its learning rate."""

import math

import torch

from rgr_data import Detector
from rgr_train.settings import TrainingSettings

MOMENTUM = 0.9


def build_optimizer(detector: Detector, settings: TrainingSettings) -> torch.optim.Optimizer:
    """Each group has a `factor`, by which `set_rate` multiplies its rate."""
    body = set(detector.backbone.body.parameters())
    trainable = [parameter for parameter in detector.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trainable if p not in body], "factor": 1.0},
        {"params": [p for p in trainable if p in body], "factor": settings.backbone_rate_factor},
    ]
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
    # If loss scaling skips its first step, fused SGD is left with uninitialised momentum.
    fused = detector.dtype != torch.float16
    return torch.optim.SGD(groups, momentum=MOMENTUM, weight_decay=settings.weight_decay, fused=fused)


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate * group["factor"]


def rate_factor(step: int, steps: int, settings: TrainingSettings) -> float:
    """The part of the full rate at `step`. It has no state, so resuming cannot restart it."""
    warmup = min(1, (step + 1) / max(1, min(settings.warmup_steps, steps // 10)))
    if settings.schedule == "cosine":
        return warmup * (1 + math.cos(math.pi * step / steps)) / 2
    return warmup * 0.1 ** sum(12 * step >= twelfths * steps for twelfths in (8, 11))
