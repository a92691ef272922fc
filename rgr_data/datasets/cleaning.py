"""Check labels against their images, for every reader alike."""

import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from rgr_data.datasets.boxes import Boxes, Floats, Mask, area
from rgr_data.datasets.dataset import Dataset, Image
from rgr_data.datasets.inspection import FIRST_SIDEWAYS_ORIENTATION, ImageFacts, inspect_images
from rgr_data.errors import InputError, listing
from rgr_data.workdir.layout import Workdir

log = logging.getLogger(__name__)

# Less than this is the rounding of a label file, not a box outside its image.
ROUNDING = 0.011


@dataclass(frozen=True)
class Draft:
    """A dataset as its files state it: boxes in file order, image sizes as declared (0 if not)."""

    dataset: Dataset
    record: Callable[[int], str]
    """Names the file and record of a box."""


def clean(draft: Draft, workdir: Workdir | None) -> Dataset:
    """The dataset with true sizes and sound boxes. Each kind of repair is made in place, and told once."""
    dataset = draft.dataset
    if garbled := [name for name in dataset.classes if re.search(r"[\x00-\x1f\x7f-\x9f]", name)]:
        raise InputError(f"{dataset.name} has a control character in the class name {garbled[0]!r}.")
    facts = inspect_images([os.path.join(image.folder, image.name) for image in dataset.images], workdir)
    if broken := [(i.path, f.problem) for i, f in zip(dataset.images, facts, strict=True) if f.problem]:
        others = f" {len(broken) - 1} more of its images cannot be read." if broken[1:] else ""
        raise InputError(f"{dataset.name} needs the image {broken[0][0]}: {broken[0][1]}.{others}")
    images = [
        msgspec.structs.replace(image, width=f.width, height=f.height, digest=f.digest, glance=f.glance)
        for image, f in zip(dataset.images, facts, strict=True)
    ]
    boxes = _ordered_corners(draft)
    _turn_upright(dataset, boxes, facts)
    return replace(dataset, images=images).with_boxes(_inside_images(draft, boxes, images))


def _report(draft: Draft, affected: Mask, what: str) -> None:
    if count := int(affected.sum()):
        noun = "box" if count == 1 else "boxes"
        log.warning("%d %s %s (first: %s).", count, noun, what, draft.record(int(affected.argmax())))


def _ordered_corners(draft: Draft) -> Boxes:
    boxes = draft.dataset.boxes
    xyxy = boxes["xyxy"]
    if (undefined := ~np.isfinite(xyxy).all(axis=1)).any():
        raise InputError(f"{draft.record(int(undefined.argmax()))} has a corner that is not a finite number.")
    # The limit is 2 because normalised centres, read as corners, reach 1.5.
    if len(boxes) and 0 < xyxy.max() < 2:
        raise InputError(f"The boxes of {draft.dataset.name} are normalised to 0-1. Give them in pixels.")
    swapped = (xyxy[:, 0] > xyxy[:, 2]) | (xyxy[:, 1] > xyxy[:, 3])
    _report(draft, swapped, "had swapped corners, now in order")
    xyxy[swapped] = np.sort(xyxy[swapped].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    return boxes


def _turn_upright(dataset: Dataset, boxes: Boxes, facts: list[ImageFacts]) -> None:
    """Tools differ on whether they apply EXIF rotation. The size that they declared tells which did."""
    stored: dict[int, int] = {}
    undecided = []
    for index, (image, real) in enumerate(zip(dataset.images, facts, strict=True)):
        declared, upright = (image.width, image.height), (real.width, real.height)
        sideways = real.orientation >= FIRST_SIDEWAYS_ORIENTATION and real.width != real.height
        if sideways and declared == upright[::-1]:
            stored[index] = real.orientation
        elif all(declared) and declared != upright:
            raise InputError(
                f"{image.path} is {real.width}×{real.height}, but {dataset.name} labels it as "
                f"{image.width}×{image.height}. Was it resized or rotated after labelling?"
            )
        elif real.orientation != 1 and not (sideways and declared == upright):
            undecided.append(image.name)
    for row in np.flatnonzero(np.isin(boxes["image"], list(stored))):
        real = facts[boxes["image"][row]]
        boxes["xyxy"][row] = _rotated(boxes["xyxy"][row], real)
    if undecided:
        log.warning(
            "The labels of %s do not tell whether they follow its EXIF rotation. They are taken to fit the "
            "picture as viewers show it.",
            listing(undecided, 3),
        )


def _rotated(xyxy: Floats, real: ImageFacts) -> list[float]:
    """A box on the stored pixels, moved to the upright picture: transposed, then mirrored as EXIF says."""
    top, left, bottom, right = xyxy
    if real.orientation in (6, 7):
        left, right = real.width - right, real.width - left
    if real.orientation in (7, 8):
        top, bottom = real.height - bottom, real.height - top
    return [left, top, right, bottom]


def _inside_images(draft: Draft, boxes: Boxes, images: list[Image]) -> Boxes:
    sizes = np.array([(image.width, image.height) for image in images], dtype=np.int32).reshape(-1, 2)
    xyxy, moved = boxes["xyxy"], np.zeros(len(boxes), dtype=bool)
    # One column at a time, to keep the intermediate results small.
    for side, corners in enumerate(xyxy.T):
        clipped = corners.clip(0, sizes[boxes["image"], side % 2])
        moved |= np.abs(clipped - corners) > ROUNDING
        corners[:] = clipped
    empty = area(xyxy) <= 0
    _report(draft, moved & ~empty, "clipped to the image")
    _report(draft, empty, "dropped for having no area inside the image")
    boxes["area"] = np.where(boxes["area"] > 0, boxes["area"], area(xyxy))
    return boxes[~empty] if empty.any() else boxes
