"""`rgr-data check`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgr_data.datasets.boxes import is_ignored
from rgr_data.datasets.cleaning import clean
from rgr_data.datasets.dataset import Dataset
from rgr_data.datasets.discovery import main_splits, reader_of, usual_splits
from rgr_data.datasets.findings import Findings
from rgr_data.named import find_dataset
from rgr_data.settings import DataSettings
from rgr_data.workdir.layout import Workdir


@dataclass(frozen=True)
class ClassCount:
    images: int
    boxes: int
    ignored: int
    """Difficult objects and crowds, among `boxes`."""


@dataclass(frozen=True)
class SplitCount:
    images: int
    without_boxes: int
    per_class: dict[str, ClassCount]


@dataclass(frozen=True)
class CheckResult:
    splits: dict[str, SplitCount]
    """Of the records that could be read."""
    errors: list[str]
    """What would stop a run."""
    repairs: list[str]
    """What every command mends or leaves out as it reads. The files are not changed."""


def check(
    dataset: Path | str, settings: DataSettings | None = None, *, split: str | None = None
) -> CheckResult:
    """Count a dataset's boxes, and list all its problems. Without `split`, in all its main splits."""
    settings = settings or DataSettings()
    path, workdir = find_dataset(dataset, settings.data_root), Workdir(settings.workdir)
    found, read = Findings(), {}
    for name in [split] if split else main_splits(path):
        reader = reader_of(path, name)
        with found.noting():
            draft = reader()
            read[name] = clean(draft, workdir)
            found.errors += draft.findings.errors
            found.repairs += draft.findings.repairs
    if (pair := usual_splits(path)) and read.keys() >= set(pair):
        trained_on = {image.digest: image.path for image in read[pair[0]].images if image.width}
        found.errors += [
            f"The test image {image.path} is also in {pair[0]}, as {trained_on[image.digest]}."
            for image in read[pair[1]].images
            if image.digest in trained_on
        ]
    repairs = (case for repair in found.repairs for case in repair.cases)
    counts = {name: _count(data) for name, data in read.items()}
    return CheckResult(counts, list(dict.fromkeys(found.errors)), list(dict.fromkeys(repairs)))


def _count(data: Dataset) -> SplitCount:
    per_class = {}
    for label, name in enumerate(data.classes):
        boxes = data.boxes[data.boxes["label"] == label]
        per_class[name] = ClassCount(len(np.unique(boxes["image"])), len(boxes), int(is_ignored(boxes).sum()))
    return SplitCount(len(data), int((~data.has_boxes()).sum()), per_class)
