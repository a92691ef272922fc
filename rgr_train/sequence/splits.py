"""The real images of a run, as a training and a test part."""

import logging

from rgr_data import CATALOGS, Dataset, InputError, Workdir, automatic_split, read_dataset, usual_splits
from rgr_train.evaluation import ground_truth
from rgr_train.sequence.curriculum import same_classes
from rgr_train.settings import RunSettings

log = logging.getLogger(__name__)


def read_splits(settings: RunSettings, workdir: Workdir) -> tuple[Dataset, Dataset]:
    if not (data := settings.data):
        raise InputError("Name the labelled dataset, with --data or as 'data' in rgr.toml.")
    train = read_dataset(data, settings.train_split, workdir=workdir)
    if settings.test_data or settings.test_split or usual_splits(data):
        test = read_dataset(settings.test_data or data, settings.test_split, purpose="test", workdir=workdir)
    elif (settings.tasks or settings.protocol) and any(
        same_classes(train.classes, c) for c in CATALOGS.values()
    ):
        raise InputError(
            f"{data} has the classes of a public benchmark, whose figures need its official splits. "
            "Give the folder that has both, or the test split with --test-data."
        )
    else:
        train, test = automatic_split(train, workdir)
        log.info("%s has no test split: %d images are set aside, and %d train.", data, len(test), len(train))
    return train, ground_truth(test)
