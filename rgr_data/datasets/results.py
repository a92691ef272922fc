"""Detections in COCO's results format."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from rgr_data.datasets.boxes import from_xywh, make_boxes, to_xywh
from rgr_data.datasets.classes import class_positions
from rgr_data.datasets.coco_schema import Id
from rgr_data.datasets.dataset import Dataset
from rgr_data.datasets.export import DECIMALS
from rgr_data.errors import InputError, listing
from rgr_data.text import read_json
from rgr_data.workdir.files import write_json


class _Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float


def read_results(file: Path, dataset: Dataset) -> Dataset:
    """`dataset`'s images with the boxes of a results file, which uses `dataset`'s own ids."""
    results = read_json(file, list[_Result], "a COCO results file")
    # VOC's image "000005" may be written as the number 5.
    ids = {str(image.id): position for position, image in enumerate(dataset.images)}
    images = {str(int(text)): position for text, position in ids.items() if text.isdecimal()} | ids
    categories = dataset.category_ids()
    labels = {str(category): label for label, category in enumerate(categories)}
    boxes = make_boxes(
        from_xywh([result.bbox for result in results]),
        image=[images.get(str(result.image_id), -1) for result in results],
        label=[labels.get(str(result.category_id), -1) for result in results],
        score=[result.score for result in results],
    )
    xyxy = boxes["xyxy"]
    faults = {
        f"an image_id that {dataset.name} lacks": boxes["image"] < 0,
        f"a category_id that is not one of {listing(categories, 10)}": boxes["label"] < 0,
        "a number that is not finite": ~np.isfinite(xyxy.sum(axis=1) + boxes["score"]),
        "a negative width or height": (xyxy[:, 2:] < xyxy[:, :2]).any(axis=1),
    }
    for fault, rows in faults.items():
        if rows.any():
            row = int(rows.argmax())
            raise InputError(f"Entry {row} of {file} has {fault}: {msgspec.to_builtins(results[row])}.")
    if len(boxes) and 0 < xyxy.max() < 2:
        raise InputError(f"The boxes of {file} are normalised to 0-1. Give them in pixels.")
    return replace(dataset, classes=tuple(categories.values()), name=str(file)).with_boxes(boxes)


def write_results(file: Path, found: Dataset, categories: dict[Id, str]) -> None:
    """`categories` has every class of `found`. Of namesakes the last counts: an unused parent comes first."""
    ids, boxes = list(categories), found.boxes
    category = [ids[at] for at in class_positions(found.classes, list(categories.values()))]
    columns = [boxes[name].tolist() for name in ("image", "label", "score")]
    rows = zip(*columns, to_xywh(boxes["xyxy"]).round(DECIMALS).tolist(), strict=True)
    results = [
        _Result(found.images[image].id, category[label], bbox, score) for image, label, score, bbox in rows
    ]
    write_json(file, results, indent=0)
