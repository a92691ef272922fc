"""Keep training images and test images apart."""

import logging
from collections.abc import Collection, Iterable

import numpy as np

from rgr_data.datasets.boxes import Mask
from rgr_data.datasets.dataset import Dataset, Image
from rgr_data.errors import InputError
from rgr_data.workdir.layout import Workdir
from rgr_data.workdir.ledger import Ledger

log = logging.getLogger(__name__)

TEST_SHARE = 0.2
NEAR_DUPLICATE_BITS = 8


def mark(digest: str) -> int:
    """An image's hash cut to 60 bits, as checkpoints store it."""
    return int(digest[:15], 16)


def marks(images: Iterable[Image]) -> set[int]:
    return {mark(image.digest) for image in images}


def is_among(dataset: Dataset, others: Collection[int]) -> Mask:
    """Per image, whether its mark is one of `others`."""
    return np.array([mark(image.digest) in others for image in dataset.images], dtype=bool)


def require_unseen(test: Dataset, trained_on: Collection[int], where: str, advice: str) -> None:
    """An image in both training and evaluation is an error."""
    if (leaked := is_among(test, trained_on)).any():
        example = test.images[int(leaked.argmax())].path
        raise InputError(
            f"{leaked.sum()} of the {len(test)} test images, such as {example}, are also {where}. {advice}"
        )


def automatic_split(dataset: Dataset, workdir: Workdir) -> tuple[Dataset, Dataset]:
    """A training and a test part, by image content, with near-duplicates on one side.

    Content alone cannot keep a split stable, because a new image may join a group and change its
    hash. So an image's side is stored, and a new image follows its group. One that would link a
    training image to a test image is left out.
    """
    sides = Ledger(workdir.decisions / "split", str)
    fresh = {}
    if any(image.digest not in sides.entries for image in dataset.images):
        for group in _near_duplicate_groups(dataset):
            taken = {sides.entries.get(digest) for digest in group} & {"train", "test"}
            side = "test" if mark(min(group)) % 1000 < 1000 * TEST_SHARE else "train"
            if taken:
                side = str(taken.pop()) if len(taken) == 1 else "neither"
            fresh.update({digest: side for digest in group if digest not in sides.entries})
    decided = sides.entries | fresh
    assigned = np.array([decided[image.digest] for image in dataset.images])
    train, test = dataset.subset(assigned == "train"), dataset.subset(assigned == "test")
    if not (len(train) and len(test)):
        raise InputError(
            f"{dataset.name} has no test split, and its images are too few or too alike to set some aside. "
            "Give a second dataset with --test-data."
        )
    if left_out := len(dataset) - len(train) - len(test):
        log.warning("%d images resemble both training and test images, and are left out.", left_out)
    sides.add(fresh)
    return train, test


def _near_duplicate_groups(dataset: Dataset) -> list[set[str]]:
    import networkx

    digests = [image.digest for image in dataset.images]
    glances = np.array([image.glance for image in dataset.images], dtype=np.uint64)
    groups = networkx.utils.UnionFind(digests)
    for index, glance in enumerate(glances):
        near = np.flatnonzero(np.bitwise_count(glances[:index] ^ glance) <= NEAR_DUPLICATE_BITS)
        groups.union(digests[index], *(digests[other] for other in near))
    return list(groups.to_sets())
