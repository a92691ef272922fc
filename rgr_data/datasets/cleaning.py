"""Check labels against their images, for every reader alike."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from rgr_data.datasets.boxes import Boxes, Floats, Mask, area
from rgr_data.datasets.dataset import Dataset, Image
from rgr_data.datasets.findings import Findings, Repair
from rgr_data.datasets.inspection import FIRST_SIDEWAYS_ORIENTATION, ImageFacts, inspect_images
from rgr_data.errors import listing
from rgr_data.workdir.layout import Workdir

# Less than this is the rounding of a label file, not a box outside its image.
ROUNDING = 0.011


@dataclass(frozen=True)
class Draft:
    """A dataset as its files state it: boxes in file order, image sizes as declared (0 if not)."""

    dataset: Dataset
    record: Callable[[int], str]
    """Names the file and record of a box."""
    findings: Findings
    """What the reader has found. A box that it could not read has the image -1."""


def clean(draft: Draft, workdir: Workdir | None) -> Dataset:
    """The dataset with true sizes and sound boxes, repaired in place. Faults join `draft.findings`."""
    dataset, errors = draft.dataset, draft.findings.errors
    for name in dataset.classes:
        if re.search(r"[\x00-\x1f\x7f-\x9f]", name):
            errors.append(f"{dataset.name} has a control character in the class name {name!r}.")
    facts = inspect_images([os.path.join(image.folder, image.name) for image in dataset.images], workdir)
    faults = [_fault(image, real) for image, real in zip(dataset.images, facts, strict=True)]
    errors.extend(filter(None, faults))
    images = [
        msgspec.structs.replace(image, width=f.width, height=f.height, digest=f.digest, glance=f.glance)
        for image, f in zip(dataset.images, facts, strict=True)
    ]
    draft = _usable(draft, np.array([not fault for fault in faults], dtype=bool))
    boxes = _ordered_corners(draft)
    _turn_upright(draft, boxes, facts)
    return replace(dataset, images=images).with_boxes(_inside_images(draft, boxes, images))


def _fault(image: Image, real: ImageFacts) -> str | None:
    declared, upright = (image.width, image.height), (real.width, real.height)
    if real.problem:
        return f"Cannot read the image {image.path}: {real.problem}."
    if all(declared) and declared != upright and not (_is_sideways(real) and declared == upright[::-1]):
        return (
            f"{image.path} is {real.width}×{real.height}, but its label file has it as "
            f"{image.width}×{image.height}. Was it resized or rotated after labelling?"
        )
    return None


def _is_sideways(real: ImageFacts) -> bool:
    return real.orientation >= FIRST_SIDEWAYS_ORIENTATION and real.width != real.height


def _usable(draft: Draft, sound_images: Mask) -> Draft:
    """Without the boxes that have an error already, so that each is reported once."""
    boxes, errors = draft.dataset.boxes, draft.findings.errors
    finite = np.isfinite(boxes["xyxy"]).all(axis=1)
    errors += [
        f"{draft.record(row)} has a corner that is not a finite number."
        for row in np.flatnonzero(~finite).tolist()
    ]
    usable = finite & np.append(sound_images, False)[boxes["image"]]
    # The limit is 2 because normalised centres, read as corners, reach 1.5.
    if 0 < boxes["xyxy"].max(initial=0, where=usable[:, None]) < 2:
        errors.append(f"The boxes of {draft.dataset.name} are normalised to 0-1. Give them in pixels.")
        usable[:] = False
    if usable.all():
        return draft
    rows = np.flatnonzero(usable).tolist()
    return Draft(
        replace(draft.dataset, boxes=boxes[usable]), lambda row: draft.record(rows[row]), draft.findings
    )


def _report(draft: Draft, affected: Mask, what: str) -> None:
    if rows := np.flatnonzero(affected).tolist():
        summary = f"{len(rows)} {'boxes' if rows[1:] else 'box'} {what} (first: {draft.record(rows[0])})."
        draft.findings.repairs.append(Repair(summary, (f"{draft.record(row)}: {what}." for row in rows)))


def _ordered_corners(draft: Draft) -> Boxes:
    boxes = draft.dataset.boxes
    xyxy = boxes["xyxy"]
    swapped = (xyxy[:, 0] > xyxy[:, 2]) | (xyxy[:, 1] > xyxy[:, 3])
    _report(draft, swapped, "had swapped corners, now in order")
    xyxy[swapped] = np.sort(xyxy[swapped].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    return boxes


def _turn_upright(draft: Draft, boxes: Boxes, facts: list[ImageFacts]) -> None:
    """Tools differ on whether they apply EXIF rotation. The size that they declared tells which did."""
    stored, undecided = [], []
    for index, (image, real) in enumerate(zip(draft.dataset.images, facts, strict=True)):
        declared, upright = (image.width, image.height), (real.width, real.height)
        if _is_sideways(real) and declared == upright[::-1]:
            stored.append(index)
        elif real.orientation != 1 and not (_is_sideways(real) and declared == upright):
            undecided.append(image.name)
    for row in np.flatnonzero(np.isin(boxes["image"], stored)):
        boxes["xyxy"][row] = _rotated(boxes["xyxy"][row], facts[boxes["image"][row]])
    if undecided:
        doubt = (
            "The labels of {} do not tell whether they follow its EXIF rotation. They are taken to fit the "
            "picture as viewers show it."
        )
        draft.findings.repairs.append(
            Repair(doubt.format(listing(undecided, 3)), map(doubt.format, undecided))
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
