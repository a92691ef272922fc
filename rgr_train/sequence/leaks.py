"""Make sure that nothing a run trains on is among its test images."""

import logging
from dataclasses import replace

from rgr_data import (
    FolderSource,
    ImageSource,
    InputError,
    Tuning,
    is_among,
    listing,
    mark,
    marks,
    require_unseen,
    tuned_on,
)
from rgr_train.sequence.curriculum import Curriculum
from rgr_train.settings import RunSettings

log = logging.getLogger(__name__)


def without_leaks(
    curriculum: Curriculum, source: ImageSource | None, tuning: Tuning | None, settings: RunSettings
) -> Curriculum:
    last = len(curriculum.tasks) - 1
    classes = curriculum.seen(last)
    real = curriculum.train.task(classes) if curriculum.listed else curriculum.train
    trained_on = {"training images": marks(real.images)}
    for detector in filter(None, (curriculum.old, curriculum.stage)):
        trained_on[f"among those that {detector.path.name} was trained on"] = set(detector.trained_on)
    if isinstance(source, FolderSource):
        trained_on[f"in {source.folder}"] = {
            mark(digest) for name in classes for digest in source.files(name)
        }
    elif source and (lora := settings.generator.lora):
        tuned = marks(tuning.data.images) if tuning else set(tuned_on(lora))
        trained_on["among those that the generator is fine-tuned on"] = tuned
        if curriculum.listed and (count := is_among(real, tuned).sum()):
            log.warning(
                "The generator is fine-tuned on %d training images, so old data reaches later tasks.", count
            )
    for where, images in trained_on.items():
        test = curriculum.test_data(last)
        if settings.overlap == "refuse":
            require_unseen(test, images, where, "Remove them, or skip them with --set overlap=drop.")
        elif count := is_among(test, images).sum():
            log.warning("%d test images are also %s, and are left out of evaluation.", count, where)
            curriculum = replace(curriculum, test=curriculum.test.subset(~is_among(curriculum.test, images)))
    if not len(curriculum.test_data(last).boxes):
        raise InputError(f"{curriculum.test.name} leaves no test boxes of {listing(classes)}.")
    return curriculum
