"""`rgr-train eval`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rgr_data import (
    Dataset,
    DataSettings,
    DetectorFile,
    InputError,
    Labeller,
    Workdir,
    classes_in,
    classes_not_in,
    find_dataset,
    is_ground_truth,
    led,
    listing,
    open_detector,
    parse_classes,
    read_dataset,
    read_results,
    require_classes,
    require_unseen,
)
from rgr_train.metrics.summary import Metrics, measure

log = logging.getLogger(__name__)


@led
def evaluate(
    dataset: Path | str,
    settings: DataSettings | None = None,
    *,
    checkpoint: Path | str | None = None,
    predictions: Path | str | None = None,
    split: str | None = None,
    classes: str | Sequence[str] | None = None,
    allow_seen: bool = False,
) -> Metrics:
    """Score a checkpoint, or a COCO results file that uses the dataset's ids.

    With `classes`, only these count, on the images that have one of them.
    """
    if bool(checkpoint) == bool(predictions):
        raise InputError("Give either --checkpoint or --predictions.")
    settings = settings or DataSettings()
    workdir = Workdir(settings.workdir)
    dataset = find_dataset(dataset, settings.data_root)
    whole = ground_truth(read_dataset(dataset, split, purpose="test", workdir=workdir))
    truth, shown = whole, np.ones(len(whole), dtype=bool)
    if classes is not None:
        truth = whole.with_classes(require_classes(parse_classes(classes), whole.classes, whole.name))
        shown = truth.has_boxes()
    if checkpoint:
        return _score_detector(
            truth.subset(shown), open_detector(checkpoint, workdir), settings, workdir, allow_seen
        )
    return measure(_not_empty(truth.subset(shown)), read_results(Path(str(predictions)), whole).subset(shown))


def _score_detector(
    truth: Dataset, detector: DetectorFile, settings: DataSettings, workdir: Workdir, allow_seen: bool
) -> Metrics:
    truth = _not_empty(_within_reach(truth, detector))
    if not allow_seen:
        advice = "Evaluate on other images, or pass --allow-seen."
        require_unseen(
            truth, detector.trained_on, f"among those that {detector.path.name} was trained on", advice
        )
    labeller = Labeller(detector, settings.precision, workdir)
    labeller.announce(truth)
    return measure(truth, labeller.label(truth), detector.tasks)


def ground_truth(data: Dataset) -> Dataset:
    """`data` without pseudo-labels: a detector's own boxes are no measure of it."""
    true = is_ground_truth(data.boxes)
    if not true.all():
        log.warning("The %d pseudo-labels of %s are left out of evaluation.", (~true).sum(), data.name)
    return data.with_boxes(data.boxes[true])


def _within_reach(truth: Dataset, detector: DetectorFile) -> Dataset:
    """The detector's classes. Images whose objects are all of other classes belong to a later task."""
    if not (known := classes_in(detector.classes, truth.classes)):
        raise InputError(
            f"{truth.name} has none of the classes of {detector.path.name}: {listing(detector.classes)}."
        )
    narrowed = truth.with_classes(known)
    kept = narrowed.has_boxes() | ~truth.has_boxes()
    if unknown := classes_not_in(truth.classes_with_boxes, known):
        skipped = f", nor are the {(~kept).sum()} images with no other objects" if not kept.all() else ""
        log.info("Classes that the detector lacks (%s) are not evaluated%s.", listing(unknown), skipped)
    return narrowed.subset(kept)


def _not_empty(truth: Dataset) -> Dataset:
    if not len(truth.boxes):
        raise InputError(f"{truth.name} has no ground truth for {listing(truth.classes) or 'any class'}.")
    return truth
