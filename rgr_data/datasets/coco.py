"""Read COCO files, exports among them."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from rgr_data.datasets.boxes import BOX, Boxes, from_xywh, make_boxes
from rgr_data.datasets.classes import class_key, class_positions
from rgr_data.datasets.cleaning import Draft
from rgr_data.datasets.coco_schema import (
    EXPORT_VERSION,
    IMAGE_FOLDER,
    CocoAnnotation,
    CocoFile,
    CocoImage,
    export_version,
)
from rgr_data.datasets.dataset import Dataset, Image, Origin
from rgr_data.datasets.findings import ROTATED, Findings
from rgr_data.errors import InputError, listing, require_version
from rgr_data.text import read_json

# Annotations are decoded this many at a time: as Python objects, COCO's would fill half a gigabyte.
CHUNK = 10_000
ANNOTATION = msgspec.json.Decoder(CocoAnnotation, strict=False)
UNREAD = CocoAnnotation(image_id="\0", category_id="\0", bbox=(0, 0, 0, 0))


def read_coco(file: Path) -> Draft:
    content = read_json(file, CocoFile[msgspec.Raw], "a COCO detection file")
    require_version(file, export_version(content.info) or 0, EXPORT_VERSION)
    findings = Findings(_repeated(file, "category id", [str(category.id) for category in content.categories]))
    categories = sorted(content.categories, key=lambda category: str(category.id).zfill(32))
    images = _images(file, content.images, findings)
    content.images.clear()
    positions = {str(image.id): position for position, image in enumerate(images)}
    labels = {str(category.id): position for position, category in enumerate(categories)}
    boxes = np.empty(len(content.annotations), dtype=BOX)
    for start in range(0, len(boxes), CHUNK):
        boxes[start : start + CHUNK] = _boxes(file, content.annotations, start, positions, labels, findings)
    read = boxes["image"] >= 0
    stated = [str(category.name).strip() for category in categories]
    names = _names(file, stated, set(np.unique(boxes["label"][read])), findings)
    classes = tuple(dict.fromkeys(names))
    boxes["label"] = np.array([*class_positions(names, classes), -1], dtype=np.int32)[boxes["label"]]
    category_ids = {category.id: name for category, name in zip(categories, names, strict=True)}
    return Draft(
        Dataset(classes, images, boxes, str(file), category_ids.copy), partial(_record, file), findings
    )


def _record(file: Path, index: int) -> str:
    return f"annotations[{index}] of {file}"


def _boxes(
    file: Path,
    raw: list[msgspec.Raw],
    start: int,
    images: dict[str, int],
    labels: dict[str, int],
    findings: Findings,
) -> Boxes:
    """One chunk of the annotations."""
    annotations = []
    for index, text in enumerate(raw[start : start + CHUNK], start):
        try:
            annotation = ANNOTATION.decode(text)
        except (msgspec.ValidationError, RecursionError) as error:
            findings.errors.append(f"{_record(file, index)} is not a COCO box: {error}.")
            annotation = UNREAD
        if annotation.attributes and _is_rotated(annotation.attributes):
            findings.errors.append(f"{_record(file, index)} {ROTATED}.")
        annotations.append(annotation)
    boxes = make_boxes(
        from_xywh([a.bbox for a in annotations]),
        image=[images.get(str(a.image_id), -1) for a in annotations],
        label=[labels.get(str(a.category_id), -1) for a in annotations],
        area=[a.area or 0 for a in annotations],
        crowd=[bool(a.iscrowd) for a in annotations],
        difficult=[bool(a.difficult) for a in annotations],
        # Labelling tools leave scores on boxes that a person then accepted: only `source` makes a box pseudo.
        score=[(a.score or 1.0) if a.source == "pseudo" else np.nan for a in annotations],
    )
    for column, key in (("image", "image_id"), ("label", "category_id")):
        for index in np.flatnonzero(boxes[column] < 0).tolist():
            if annotations[index] is not UNREAD:
                value = getattr(annotations[index], key)
                findings.errors.append(
                    f"{_record(file, start + index)} has the {key} {value!r}, which the file does not define."
                )
    boxes["image"][boxes["label"] < 0] = -1
    return boxes


def _is_rotated(attributes: object) -> bool:
    """CVAT writes such a box as it was before it was turned."""
    angle = attributes.get("rotation") if isinstance(attributes, dict) else None
    return isinstance(angle, int | float) and angle % 180 != 0


def split_name(file: Path) -> str:
    """ "train2017" for `instances_train2017.json`, "valid" for `valid/_annotations.coco.json`."""
    return file.parent.name if file.name.startswith("_") else file.stem.removeprefix("instances_")


def _repeated(file: Path, what: str, values: Sequence[str]) -> list[str]:
    return [
        f"{file} has the {what} '{value}' more than once." for value, n in Counter(values).items() if n > 1
    ]


def _names(file: Path, names: list[str], used: set[int], findings: Findings) -> list[str]:
    """Each category's class. One without boxes, such as an unused parent, takes a namesake's spelling."""
    spellings: dict[str, str] = {}
    for name in [names[position] for position in sorted(used)]:
        if not name:
            findings.errors.append(f"{file} has boxes of a category without a name.")
        if (first := spellings.setdefault(class_key(name), name)) != name:
            findings.errors.append(
                f"{file} has the categories '{first}' and '{name}', but class names must differ in more than "
                "case and separators. Give them one name or two distinct ones."
            )
    return [spellings.setdefault(class_key(name), name) for name in names]


def _images(file: Path, records: list[CocoImage], findings: Findings) -> list[Image]:
    findings.errors += _repeated(file, "image id", [str(record.id) for record in records])
    folder, names = _locate(file, [record.file_name.replace("\\", "/") for record in records])
    findings.errors += _repeated(file, "image file", names)
    return [
        Image(r.id, folder, name, _side(r.width), _side(r.height), origin=_origin(r))
        for r, name in zip(records, names, strict=True)
    ]


def _side(declared: float | None) -> int:
    return round(declared) if declared and math.isfinite(declared) else 0


def _origin(record: CocoImage) -> Origin | None:
    if not record.synthetic:
        return None
    seed = record.seed if isinstance(record.seed, int) else None
    return Origin(record.model or None, record.prompt or None, seed, record.verdict or None)


def _locate(file: Path, names: list[str]) -> tuple[Path, list[str]]:
    """The folder that the image names start from, and the names below it.

    Names written on another machine lose leading folders, one by one, until they fit.
    """
    here, above, split = file.absolute().parent, file.resolve().parent.parent, split_name(file)
    folders = [here / IMAGE_FOLDER, here / split, here / "images" / split, here / "images", here]
    folders += [above / split, above / "images" / split, above / "images", above]
    probes = names[:: max(1, len(names) // 20)]
    for dropped in range(max((len(name.split("/")) for name in probes), default=1)):
        hits = [sum((f / _shorten(name, dropped)).is_file() for name in probes) for f in folders]
        if any(hits) or not names:
            return folders[hits.index(max(hits))], [_shorten(name, dropped) for name in names]
    searched = listing(dict.fromkeys(folder for folder in folders if folder.is_dir()))
    raise InputError(f"The images of {file}, such as '{names[0]}', are not in {searched}.")


def _shorten(name: str, dropped: int) -> str:
    return name.split("/", dropped)[-1]
