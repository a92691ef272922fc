"""Recognise what kind of dataset a path is, and which splits it has."""

import logging
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal

from rgr_data.datasets.cleaning import Draft, clean
from rgr_data.datasets.coco import read_coco, split_name
from rgr_data.datasets.coco_schema import LABELS_FILE
from rgr_data.datasets.dataset import Dataset
from rgr_data.datasets.voc import read_voc
from rgr_data.errors import InputError, listing, suggestion
from rgr_data.workdir.layout import Workdir

log = logging.getLogger(__name__)

Purpose = Literal["train", "test"]
Readers = dict[str, Callable[[], Draft]]

WHOLE = "all"
XML = "*.[xX][mM][lL]"

# In order of preference. VOC 2007 is run as the first pair, COCO as the second.
USUAL_SPLITS = [
    ("trainval", "test"),
    ("train", "val"),
    ("train", "valid"),
    ("train", "validation"),
    ("train", "test"),
]


def read_dataset(
    path: Path | str, split: str | None = None, *, purpose: Purpose = "train", workdir: Workdir | None = None
) -> Dataset:
    """A VOC folder, a COCO folder or file, or an export, checked against its images.

    Where it has several splits and none is named, the usual one for `purpose` is read. With `workdir`,
    an image that has not changed is not checked again.
    """
    draft = reader_of(path, split, purpose)()
    dataset = clean(draft, workdir)
    draft.findings.settle()
    return dataset


def reader_of(path: Path | str, split: str | None, purpose: Purpose = "train") -> Callable[[], Draft]:
    readers = _readers(Path(path))
    if split is None:
        split = usual_split(path, purpose)
        if len(readers) > 1:
            log.info("Reading the split '%s' of %s.", split, path)
    if not (name := _find(split, readers)):
        raise InputError(f"{path} has no split '{split}'.{suggestion(split, readers)}")
    return readers[name]


def main_splits(path: Path | str) -> list[str]:
    """Those with a usual name, or else all. VOC also has a list for each class."""
    names = _readers(Path(path))
    usual = (_find(name, names) for pair in USUAL_SPLITS for name in pair)
    return list(dict.fromkeys(filter(None, usual)) or names)


def usual_splits(path: Path | str) -> tuple[str, str] | None:
    """The dataset's own splits for training and testing, if it has both."""
    names = _readers(Path(path))
    for usual_train, usual_test in USUAL_SPLITS:
        if (train := _find(usual_train, names)) and (test := _find(usual_test, names)):
            return train, test
    return None


def usual_split(path: Path | str, purpose: Purpose) -> str:
    side = 0 if purpose == "train" else 1
    if pair := usual_splits(path):
        return pair[side]
    names = list(_readers(Path(path)))
    usual = (_find(pair[side], names) for pair in USUAL_SPLITS)
    if name := names[0] if len(names) == 1 else next(filter(None, usual), None):
        return name
    raise InputError(f"Say which split of {path} to {purpose} on: it has {listing(names, 10)}.")


def _find(split: str, names: Iterable[str]) -> str | None:
    """The split of that name, or the only one that adds a year to it, as "val2017" does to "val"."""
    matches = [name for name in names if re.fullmatch(rf"{re.escape(split)}(\d{{4}})?", name, re.IGNORECASE)]
    return split if split in matches else matches[0] if len(matches) == 1 else None


def is_dataset(path: Path) -> bool:
    """Whether `path` is a JSON file, or a folder with label files where a dataset has them."""
    return bool(_any_readers(path)) if path.is_dir() else path.suffix.lower() == ".json"


def _readers(path: Path) -> Readers:
    if readers := _any_readers(path):
        return readers
    raise InputError(f"{path} is not a dataset: it has neither VOC's XML files nor a COCO JSON file.")


def _any_readers(path: Path) -> Readers:
    if path.is_file():
        return {split_name(path): partial(read_coco, path)}
    if not path.is_dir():
        raise InputError(f"The dataset {path} does not exist.")
    if (path / LABELS_FILE).is_file():
        return {WHOLE: partial(read_coco, path / LABELS_FILE)}
    if devkit := _child(path, "VOCdevkit"):
        return _readers(devkit)
    if years := sorted(path.glob("VOC[0-9][0-9][0-9][0-9]")):
        if len(years) > 1:
            raise InputError(
                f"{path} holds {listing(year.name for year in years)}. Give one of these folders."
            )
        return _readers(years[0])
    return _voc_readers(path) or _subfolder_readers(path) or _coco_readers(path)


def _child(folder: Path, *names: str) -> Path | None:
    """The first subfolder with one of these names, in any case."""
    children = {child.name.lower(): child for child in folder.iterdir()}
    found = (children.get(name.lower()) for name in names)
    return next((child for child in found if child and child.is_dir()), None)


def _files(folder: Path | None, pattern: str) -> list[Path]:
    return sorted(file for file in folder.glob(pattern) if not file.name.startswith(".")) if folder else []


def _voc_readers(path: Path) -> Readers:
    folders = filter(None, (_child(path, name) for name in ("Annotations", "labels")))
    annotations = next((folder for folder in folders if any(folder.glob(f"**/{XML}"))), path)
    if annotations == path and not any(path.glob(XML)):
        return {}
    pictures = (
        _child(path, "JPEGImages", "images", *["data"] * (annotations.name.lower() == "labels")) or path
    )
    sets = _child(path, "ImageSets")
    lists = _files(sets and (_child(sets, "Main") or sets), "*.txt")
    splits: dict[str, Path | None] = {file.stem: file for file in lists} or {WHOLE: None}
    return {name: partial(read_voc, annotations, pictures, file) for name, file in splits.items()}


def _coco_readers(path: Path) -> Readers:
    folder = _child(path, "annotations")
    files = _files(folder, "instances_*.json") or _files(folder, "*.json") or _files(path, "*.json")
    return {split_name(file): partial(read_coco, file) for file in files}


def _subfolder_readers(path: Path) -> Readers:
    """One dataset per split, in train/, valid/ and so on."""
    readers = {}
    for name in dict.fromkeys(name for pair in USUAL_SPLITS for name in pair):
        if folder := _child(path, name):
            inner = _voc_readers(folder) or _coco_readers(folder)
            if len(inner) == 1:
                (readers[name],) = inner.values()
    return readers
