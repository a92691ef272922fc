"""Read COCO files, exports among them."""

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
from rgr_data.errors import InputError, listing, require_version
from rgr_data.text import read_json

# Annotations are decoded this many at a time: as Python objects, COCO's would fill half a gigabyte.
CHUNK = 10_000
ANNOTATION = msgspec.json.Decoder(CocoAnnotation, strict=False)


def read_coco(file: Path) -> Draft:
    content = read_json(file, CocoFile[msgspec.Raw], "a COCO detection file")
    require_version(file, export_version(content.info) or 0, EXPORT_VERSION)
    _require_unique(file, "category id", [str(category.id) for category in content.categories])
    categories = sorted(content.categories, key=lambda category: str(category.id).zfill(32))
    images = _images(file, content.images)
    content.images.clear()
    positions = {str(image.id): position for position, image in enumerate(images)}
    labels = {str(category.id): position for position, category in enumerate(categories)}
    boxes = np.empty(len(content.annotations), dtype=BOX)
    for start in range(0, len(boxes), CHUNK):
        boxes[start : start + CHUNK] = _boxes(file, content.annotations, start, positions, labels)
    names = _names(
        file, [str(category.name).strip() for category in categories], set(np.unique(boxes["label"]))
    )
    classes = tuple(dict.fromkeys(names))
    boxes["label"] = np.array(class_positions(names, classes), dtype=np.int32)[boxes["label"]]
    category_ids = {category.id: name for category, name in zip(categories, names, strict=True)}
    return Draft(Dataset(classes, images, boxes, str(file), category_ids.copy), partial(_record, file))


def _record(file: Path, index: int) -> str:
    return f"annotations[{index}] of {file}"


def _boxes(
    file: Path, raw: list[msgspec.Raw], start: int, images: dict[str, int], labels: dict[str, int]
) -> Boxes:
    """One chunk of the annotations."""
    annotations: list[CocoAnnotation] = []
    try:
        annotations.extend(map(ANNOTATION.decode, raw[start : start + CHUNK]))
    except msgspec.ValidationError as error:
        raise InputError(f"{_record(file, start + len(annotations))} is not a COCO box: {error}.") from error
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
        if (unknown := boxes[column] < 0).any():
            index = int(unknown.argmax())
            value = getattr(annotations[index], key)
            raise InputError(
                f"{_record(file, start + index)} has the {key} {value!r}, which the file does not define."
            )
    return boxes


def split_name(file: Path) -> str:
    """ "train2017" for `instances_train2017.json`, "valid" for `valid/_annotations.coco.json`."""
    return file.parent.name if file.name.startswith("_") else file.stem.removeprefix("instances_")


def _require_unique(file: Path, what: str, values: Sequence[str]) -> None:
    if len(set(values)) < len(values):
        raise InputError(f"{file} has the {what} '{Counter(values).most_common(1)[0][0]}' more than once.")


def _names(file: Path, names: list[str], used: set[int]) -> list[str]:
    """Each category's class. One without boxes, such as an unused parent, takes a namesake's spelling."""
    spellings: dict[str, str] = {}
    for name in [names[position] for position in sorted(used)]:
        if not name:
            raise InputError(f"{file} has boxes of a category without a name.")
        if (first := spellings.setdefault(class_key(name), name)) != name:
            raise InputError(
                f"{file} has the categories '{first}' and '{name}', but class names must differ in more than "
                "case and separators. Give them one name or two distinct ones."
            )
    return [spellings.setdefault(class_key(name), name) for name in names]


def _images(file: Path, records: list[CocoImage]) -> list[Image]:
    _require_unique(file, "image id", [str(record.id) for record in records])
    folder, names = _locate(file, [record.file_name.replace("\\", "/") for record in records])
    _require_unique(file, "image file", names)
    return [
        Image(r.id, folder, name, round(r.width or 0), round(r.height or 0), origin=_origin(r))
        for r, name in zip(records, names, strict=True)
    ]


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
