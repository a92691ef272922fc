"""How `run` carries on from `rgr-data scs`."""

import logging
from pathlib import Path

from rgr_data import (
    Dataset,
    Names,
    ScsRecord,
    Workdir,
    classes_in,
    classes_not_in,
    flattened,
    listing,
    recall,
    revised,
)
from rgr_train.sequence.curriculum import listed_tasks, same_classes
from rgr_train.settings import RunSettings

log = logging.getLogger(__name__)


def inherit(settings: RunSettings, train: Dataset, workdir: Workdir) -> tuple[RunSettings, ScsRecord | None]:
    """Fill what the settings leave open from the latest `scs` export that fits the task."""
    tasks = listed_tasks(settings, train)
    for record in recall(ScsRecord, workdir):
        if reason := _misfit(record, settings, tasks, train, workdir):
            log.info("Ignoring the scs export %s: %s.", record.export, reason)
            continue
        own = flattened(settings.model_dump(exclude_unset=True))
        # A recorded folder would otherwise displace the model that the settings name.
        closed = {*own, "generator.folder"} if "generator.model" in own else set(own)
        inherited = revised(
            settings, {key: value for key, value in record.choices.items() if key not in closed}
        )
        log.info(
            "Carrying on from `rgr-data scs`: old = %s, stage = %s, τ = %g, η = %g.",
            inherited.old,
            inherited.stage,
            inherited.replay.tau,
            inherited.replay.eta,
        )
        return inherited, record
    return settings, None


def differences(settings: RunSettings, record: ScsRecord) -> str:
    """Why a run's replay is not the export of `record`."""
    own = flattened(settings.model_dump(mode="json"))
    changes = [
        f"{key} is {own[key]} here and {value} there"
        for key, value in record.choices.items()
        if own[key] != value
    ]
    return "; ".join(changes) or "its source of images has changed"


def _misfit(
    record: ScsRecord, settings: RunSettings, tasks: tuple[Names, ...], train: Dataset, workdir: Workdir
) -> str | None:
    old, new = record.classes
    tasks = tasks or (classes_not_in(train.classes_with_boxes, old),)
    learned = [task for task in tasks if classes_in(task, old)]
    upcoming = tasks[len(learned) :]
    follows = not learned or same_classes(sum(tasks[: len(learned)], ()), old)
    if not (follows and upcoming and same_classes(upcoming[0], new)):
        return f"it adds {listing(new)} to {listing(old)}, which is not a task of this run"
    old_file, stage_file = settings.old or Path(record.choices["old"]), Path(record.choices["stage"])
    for file, digest in zip(
        [old_file] if settings.stage else [old_file, stage_file], record.digests, strict=False
    ):
        if not file.is_file() or workdir.digest(file) != digest:
            return f"{file} is not the detector that it was made with"
    return None
