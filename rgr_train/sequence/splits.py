"""The real images of a run, as a training and a test part."""

import logging

from rgr_data import (
    CATALOGS,
    NAMED,
    Dataset,
    InputError,
    Workdir,
    automatic_split,
    find_dataset,
    read_dataset,
    usual_splits,
)
from rgr_train.evaluation import ground_truth
from rgr_train.sequence.curriculum import same_classes
from rgr_train.settings import RunSettings

log = logging.getLogger(__name__)

SPLIT_SETTINGS = {"data", "data_root", "train_split", "test_data", "test_split"}


def read_splits(settings: RunSettings, workdir: Workdir) -> tuple[Dataset, Dataset]:
    if not settings.data:
        raise InputError("Name the labelled dataset, with --data or as 'data' in rgr.toml.")
    data = find_dataset(settings.data, settings.data_root)
    train = read_dataset(data, settings.train_split, workdir=workdir)
    if settings.test_data or settings.test_split or usual_splits(data):
        test_data = find_dataset(settings.test_data or data, settings.data_root)
        test = read_dataset(test_data, settings.test_split, purpose="test", workdir=workdir)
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


def benchmark_of(train: Dataset, test: Dataset) -> str | None:
    """The named dataset whose official splits these are, going by their classes and sizes."""
    for name, named in NAMED.items():
        if (len(train), len(test)) == named.sizes and same_classes(train.classes, CATALOGS[named.catalog]):
            return name
    return None
