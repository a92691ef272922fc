"""`rgr-train export`: a detector for a program that has torchvision and no RGR."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rgr_data.adoption.labels import BACKGROUND, UNUSED
from rgr_data.datasets.destination import replacing_folder
from rgr_data.detector.architecture import MOBILENET
from rgr_data.detector.file import checkpoint_path
from rgr_data.workdir.files import require_new

if TYPE_CHECKING:
    from rgr_data.detector.checkpoint import Checkpoint

WEIGHTS, CLASSES, LOADER = "weights.pth", "classes.txt", "load.py"
# A state dict's metadata goes by module, and torch passes over a name that no module has.
METADATA_KEY = "rgr"

LINES = '''\
"""`model([image])` takes RGB images in 0-1. `classes[label]` is a label's name."""

from functools import partial
from pathlib import Path

import torch
from torchvision import models, ops
from torchvision.models.detection import anchor_utils, backbone_utils, faster_rcnn, rpn

here = Path(__file__).parent
classes = (here / "{classes}").read_text(encoding="utf-8").split("\\n")[:-1]
norm = partial(ops.FrozenBatchNorm2d, eps={a.norm_eps})
body = models.{a.backbone}(norm_layer=norm){features}
model = faster_rcnn.FasterRCNN(
    backbone_utils.BackboneWithFPN(body, {levels}, {channels}, {a.pyramid_channels}{pyramid_norm}),
    rpn_anchor_generator=anchor_utils.AnchorGenerator{anchors},
    rpn_head=rpn.RPNHead({a.pyramid_channels}, {per_cell}, conv_depth={depth}),
    box_head=faster_rcnn.{head},
    box_predictor=faster_rcnn.FastRCNNPredictor({a.head_width}, len(classes)),
{options})
model.load_state_dict(torch.load(here / "{weights}", weights_only=True))
model.eval()
'''


@dataclass(frozen=True)
class ShipResult:
    weights: Path
    classes: Path
    """Line n, from 0, names label n."""
    loader: Path


def export(checkpoint: Path | str, out: Path | str) -> ShipResult:
    """Write a checkpoint's state dict, its class names and the lines that load both into a new folder."""
    import torch

    from rgr_data.detector.checkpoint import Checkpoint

    out = Path(out)
    require_new(out)
    detector = Checkpoint.load(checkpoint_path(checkpoint))
    names = {0: BACKGROUND} | dict(zip(detector.labels, detector.classes, strict=True))
    with replacing_folder(out) as folder:
        state = OrderedDict(detector.state)
        vars(state)["_metadata"] = {METADATA_KEY: detector.architecture.model_dump(mode="json")}
        torch.save(state, folder / WEIGHTS)
        lines = "".join(f"{names.get(label, UNUSED)}\n" for label in range(detector.label_count))
        (folder / CLASSES).write_text(lines, encoding="utf-8")
        (folder / LOADER).write_text(_loader(detector), encoding="utf-8")
    return ShipResult(out / WEIGHTS, out / CLASSES, out / LOADER)


def _loader(detector: "Checkpoint") -> str:
    from rgr_data.detector.stock import ROI_BINS, anchor_shapes, detection_options, taps

    a = detector.architecture
    (levels, channels), width, v2 = taps(a), a.pyramid_channels, a.heads == "v2"
    return LINES.format(
        a=a,
        classes=CLASSES,
        weights=WEIGHTS,
        features=".features" if a.backbone == MOBILENET else "",
        levels=levels,
        channels=channels,
        pyramid_norm=", norm_layer=norm" if v2 else "",
        anchors=anchor_shapes(a),
        per_cell=len(a.anchor_sizes[0]) * len(a.aspect_ratios),
        depth=2 if v2 else 1,
        head=f"FastRCNNConvFCHead({width, ROI_BINS, ROI_BINS}, {[width] * 4}, [{a.head_width}], norm)"
        if v2
        else f"TwoMLPHead({width * ROI_BINS**2}, {a.head_width})",
        options="".join(f"    {name}={value},\n" for name, value in detection_options(a).items()),
    )
