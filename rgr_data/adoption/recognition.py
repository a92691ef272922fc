"""Find a Faster R-CNN in a file, and tell its architecture from the shapes of its weights."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import torch
from torch import Tensor

from rgr_data.adoption.labels import COCO_LABELS
from rgr_data.adoption.shipping import METADATA_KEY
from rgr_data.config import revised
from rgr_data.detector.architecture import MOBILENET, Architecture, Backbone
from rgr_data.detector.initial import BODY
from rgr_data.detector.stock import build_torchvision
from rgr_data.errors import InputError, listing

State = dict[str, Tensor]

CLASSIFIER = "roi_heads.box_predictor.cls_score.weight"
PARTS = ("backbone.", "rpn.", "roi_heads.")
TOLD_BY_WEIGHTS = {"backbone", "heads", "pyramid_stages", "pyramid_channels", "head_width", "class_agnostic"}
# What torchvision's builders pass to FasterRCNN, where that differs from our own defaults.
BUILDERS = {"min_size": 800, "max_size": 1333}
MOBILENET_BUILDER = {"anchor_sizes": ((32, 64, 128, 256, 512),) * 3, "proposal_score": 0.05}


def find_state(content: Mapping[str, Any], file: Path) -> State:
    """The detector's entries, less any prefix such as DDP's "module." or Lightning's attribute name."""
    tensors = {name.replace("_orig_mod.", ""): value for name, value in _tensors(content)}
    prefixes = [name.removesuffix(CLASSIFIER) for name in tensors if name.endswith(CLASSIFIER)]
    if not prefixes:
        raise InputError(f"{file} is not a torchvision Faster R-CNN: it has no {CLASSIFIER}.")
    if len(prefixes) > 1:
        raise InputError(
            f"{file} holds several detectors: {listing(prefixes)} Save the one that you deploy alone."
        )
    state = {n.removeprefix(prefixes[0]): value for n, value in tensors.items() if n.startswith(prefixes[0])}
    return {name: value for name, value in state.items() if name.startswith(PARTS)}


def recorded(content: Mapping[str, Any]) -> dict[str, Any]:
    """What `export` noted in a state dict's metadata."""
    noted = getattr(content, "_metadata", {}).get(METADATA_KEY, {})
    return {key: value for key, value in noted.items() if key not in TOLD_BY_WEIGHTS}


def _tensors(content: Mapping[Any, Any]) -> Iterator[tuple[str, Tensor]]:
    for key, value in content.items():
        if isinstance(value, Tensor):
            yield str(key), value
        elif isinstance(value, Mapping):
            yield from ((f"{key}.{name}", tensor) for name, tensor in _tensors(value))


def recognise(state: State, stated: Mapping[str, Any], file: Path) -> tuple[Architecture, State]:
    """The architecture, with what is `stated` over the builder's defaults, and the state as we store it."""
    if told := sorted(TOLD_BY_WEIGHTS & stated.keys()):
        raise InputError(f"The weights tell '{told[0]}'. Remove adopt.{told[0]}.")
    found, labels = _layout(state, file), len(state[CLASSIFIER])
    values = BUILDERS | (MOBILENET_BUILDER if found["backbone"] == MOBILENET else {}) | found
    live_norms = any(name.endswith("num_batches_tracked") for name in state)
    if (found["backbone"], found["heads"], labels, live_norms) == ("resnet50", "v1", COCO_LABELS, False):
        values["norm_eps"] = 0
    sizes, ratios = (
        stated.get(key, values.get(key, getattr(Architecture(), key)))
        for key in ("anchor_sizes", "aspect_ratios")
    )
    levels, per_cell = len(found["pyramid_stages"]) + 1, len(state["rpn.head.cls_logits.weight"])
    if not _anchors_fit(sizes, ratios, levels, per_cell):
        raise InputError(
            f"{file} has {per_cell} anchors a cell on {levels} levels. Give its AnchorGenerator's sizes, "
            "a list for each level, as adopt.anchor_sizes, and its ratios as adopt.aspect_ratios."
        )
    architecture = revised(Architecture(), values | dict(stated))
    if architecture.min_size > architecture.max_size:
        raise InputError(f"min_size is {architecture.min_size}, more than max_size, {architecture.max_size}.")
    return architecture, _loaded(architecture, state, file)


def _anchors_fit(sizes: Any, ratios: Any, levels: int, per_cell: int) -> bool:
    try:
        return [len(level) * len(ratios) for level in sizes] == [per_cell] * levels
    except TypeError:
        return False


def _layout(state: State, file: Path) -> dict[str, Any]:
    def numbers(pattern: str) -> set[int]:
        return {int(match[1]) for name in state if (match := re.match(pattern, name))}

    levels = len(numbers(r"backbone\.fpn\.inner_blocks\.(\d+)"))
    last = max(numbers(r"backbone\.body\.layer(\d)"), default=4)
    body = {name: value.shape for name, value in state.items() if name.startswith(BODY) and value.ndim == 4}
    backbone = next(
        (name for name in get_args(Backbone) if levels and _convolutions(name, last) == body), None
    )
    if not backbone or "rpn.head.cls_logits.weight" not in state:
        raise InputError(f"{file} has no feature pyramid on one of these: {listing(get_args(Backbone), 20)}.")
    return {
        "backbone": backbone,
        "heads": "v1" if "roi_heads.box_head.fc6.weight" in state else "v2",
        "pyramid_stages": tuple(range(last - levels + 1, last + 1)),
        "pyramid_channels": state["rpn.head.cls_logits.weight"].shape[1],
        "head_width": state[CLASSIFIER].shape[1],
    }


def _convolutions(backbone: Backbone, last_stage: int) -> dict[str, torch.Size]:
    stages = (3, 4) if backbone == MOBILENET else (last_stage,)
    anchors = ((32,),) * (len(stages) + 1)
    with torch.device("meta"):
        model = build_torchvision(
            Architecture(backbone=backbone, pyramid_stages=stages, anchor_sizes=anchors), 2
        )
    return {
        name: value.shape
        for name, value in model.state_dict().items()
        if name.startswith(BODY) and value.ndim == 4
    }


def _loaded(architecture: Architecture, state: State, file: Path) -> State:
    """torchvision's own loading knows the names of its older releases."""
    with torch.device("meta"):
        model = build_torchvision(architecture, len(state[CLASSIFIER]))
    try:
        model.load_state_dict({name: value.float() for name, value in state.items()}, assign=True)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:200]
        raise InputError(f"{file} is not a Faster R-CNN as torchvision builds it. {cause}") from error
    return {
        name: value.clone(memory_format=torch.contiguous_format) for name, value in model.state_dict().items()
    }
