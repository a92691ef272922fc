"""An architecture as plain torchvision modules: the reference for our fast layers."""

from functools import partial

import torchvision
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from rgr_data.detector.architecture import Architecture

ROI_BINS = 7
SAMPLES_PER_BIN = 2


def build_torchvision(architecture: Architecture, classes: int) -> FasterRCNN:
    """A Faster R-CNN with random weights, for `classes` classes and the background."""
    a = architecture
    resnet = torchvision.models.get_model(a.backbone, norm_layer=partial(FrozenBatchNorm2d, eps=a.norm_eps))
    levels = {f"layer{stage}": str(level) for level, stage in enumerate(a.pyramid_stages)}
    channels = [resnet.inplanes // 2 ** (4 - stage) for stage in a.pyramid_stages]
    return FasterRCNN(
        BackboneWithFPN(resnet, levels, channels, a.pyramid_channels),
        min_size=a.min_size,
        max_size=a.max_size,
        rpn_anchor_generator=AnchorGenerator(a.anchor_sizes, (a.aspect_ratios,) * len(a.anchor_sizes)),
        rpn_pre_nms_top_n_train=a.train_proposals,
        rpn_post_nms_top_n_train=a.train_proposals,
        rpn_pre_nms_top_n_test=a.test_proposals,
        rpn_post_nms_top_n_test=a.test_proposals,
        rpn_batch_size_per_image=a.anchor_samples,
        box_roi_pool=MultiScaleRoIAlign(list(levels.values()), ROI_BINS, SAMPLES_PER_BIN),
        box_head=TwoMLPHead(a.pyramid_channels * ROI_BINS**2, a.head_width),
        box_predictor=FastRCNNPredictor(a.head_width, classes + 1),
        box_batch_size_per_image=a.roi_samples,
    )
