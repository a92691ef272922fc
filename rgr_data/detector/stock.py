"""An architecture as plain torchvision modules: the reference for our fast layers."""

from functools import partial
from typing import Any

import torchvision
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import (
    FasterRCNN,
    FastRCNNConvFCHead,
    FastRCNNPredictor,
    TwoMLPHead,
)
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from rgr_data.detector.architecture import MOBILENET, Architecture

ROI_BINS = 7
SAMPLES_PER_BIN = 2


def build_torchvision(architecture: Architecture, labels: int) -> FasterRCNN:
    """A Faster R-CNN with random weights. `labels` counts the background too."""
    a, norm = architecture, partial(FrozenBatchNorm2d, eps=architecture.norm_eps)
    body = torchvision.models.get_model(a.backbone, norm_layer=norm)
    levels, channels = taps(a)
    width, anchors = a.pyramid_channels, AnchorGenerator(*anchor_shapes(a))
    v2 = a.heads == "v2"
    return FasterRCNN(
        BackboneWithFPN(
            body.features if a.backbone == MOBILENET else body,
            levels,
            channels,
            width,
            norm_layer=norm if v2 else None,
        ),
        rpn_anchor_generator=anchors,
        rpn_head=RPNHead(width, anchors.num_anchors_per_location()[0], conv_depth=2) if v2 else None,
        box_roi_pool=MultiScaleRoIAlign(list(levels.values()), ROI_BINS, SAMPLES_PER_BIN),
        box_head=FastRCNNConvFCHead((width, ROI_BINS, ROI_BINS), [width] * 4, [a.head_width], norm)
        if v2
        else TwoMLPHead(width * ROI_BINS**2, a.head_width),
        box_predictor=FastRCNNPredictor(a.head_width, labels),
        rpn_pre_nms_top_n_train=a.train_proposals,
        rpn_post_nms_top_n_train=a.train_proposals,
        rpn_batch_size_per_image=a.anchor_samples,
        box_batch_size_per_image=a.roi_samples,
        **detection_options(a),
    )


def taps(a: Architecture) -> tuple[dict[str, str], list[int]]:
    """The backbone's layers that feed the pyramid, with their levels' names, and their channels."""
    if a.backbone == MOBILENET:
        return {"13": "0", "16": "1"}, [160, 960]
    first = 64 if a.backbone in ("resnet18", "resnet34") else 256
    levels = {f"layer{stage}": str(level) for level, stage in enumerate(a.pyramid_stages)}
    return levels, [first << (stage - 1) for stage in a.pyramid_stages]


def anchor_shapes(a: Architecture) -> tuple[tuple[tuple[float, ...], ...], ...]:
    return a.anchor_sizes, (a.aspect_ratios,) * len(a.anchor_sizes)


def detection_options(a: Architecture) -> dict[str, Any]:
    """The plain arguments of `FasterRCNN` on which detections depend."""
    return a.model_dump(include={"min_size", "max_size", "image_mean", "image_std"}) | {
        "rpn_pre_nms_top_n_test": a.test_proposals,
        "rpn_post_nms_top_n_test": a.test_proposals,
        "rpn_score_thresh": a.proposal_score,
        "box_nms_thresh": a.nms_iou,
        "box_detections_per_img": a.max_detections,
    }
