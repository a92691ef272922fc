"""`rgr-train adopt`, and the same for commands that are given a plain detector."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rgr_data.adoption.labels import assign
from rgr_data.datasets.classes import class_key, listed_names
from rgr_data.detector.architecture import Architecture
from rgr_data.detector.file import DetectorFile, open_detector
from rgr_data.errors import InputError, UnnamedClassesError
from rgr_data.settings import DataSettings
from rgr_data.workdir.files import require_new
from rgr_data.workdir.layout import Workdir
from rgr_data.workdir.step import Step

if TYPE_CHECKING:
    from rgr_data.detector.checkpoint import Checkpoint

log = logging.getLogger(__name__)

Spec = str | Sequence[str]


@dataclass(frozen=True)
class AdoptResult:
    checkpoint: Path
    architecture: Architecture
    labels: dict[str, int]


def adopt(
    state_dict: Path | str, classes: Spec, out: Path | str, settings: DataSettings | None = None
) -> AdoptResult:
    """Write a plain torchvision Faster R-CNN as a checkpoint. `settings.adopt` tells what weights don't."""
    require_new(Path(out))
    checkpoint = _adopted(Path(state_dict), classes, settings or DataSettings())
    checkpoint.save(Path(out))
    return AdoptResult(
        Path(out), checkpoint.architecture, dict(zip(checkpoint.classes, checkpoint.labels, strict=True))
    )


def open_old(path: Path | str, settings: DataSettings, workdir: Workdir) -> DetectorFile:
    """A checkpoint, or a plain state dict whose classes the settings name."""
    return _open(Path(path), settings.old_classes, "--old-classes @classes.txt", settings, workdir)


def open_stage(path: Path | str, settings: DataSettings, workdir: Workdir) -> DetectorFile:
    return _open(Path(path), settings.stage_classes, "--new-classes or stage_classes", settings, workdir)


def _open(
    path: Path, classes: Spec | None, flag: str, settings: DataSettings, workdir: Workdir
) -> DetectorFile:
    if not (classes and path.is_file()):
        try:
            return open_detector(path, workdir)
        except UnnamedClassesError as error:
            raise InputError(f"{error} Or name its classes here, with {flag}.") from error
    # Messages name the file, so it keeps its name; but a checkpoint is not in safetensors' format.
    name = path.with_suffix(".pth").name
    folder = workdir.place(
        "adopted", "detector", workdir.digest(path), name, listed_names(classes), settings.adopt
    )
    step = Step(folder, lambda scratch: _adopted(path, classes, settings).save(scratch / name))
    if not step.done:
        with suppress(UnnamedClassesError):
            detector = open_detector(path, workdir)
            if list(map(class_key, listed_names(classes))) != list(map(class_key, detector.classes)):
                log.info("%s is an RGR checkpoint, so its own classes and sizes hold.", path)
            return detector
    return open_detector(step.run() / name, workdir)


def _adopted(file: Path, classes: Spec, settings: DataSettings) -> "Checkpoint":
    from rgr_data.adoption.recognition import CLASSIFIER, find_state, recognise, recorded
    from rgr_data.detector.checkpoint import FORMAT, Checkpoint
    from rgr_data.detector.weights import read_weights

    if not file.is_file():
        raise InputError(f"There is no file of weights at {file}.")
    content = read_weights(file)
    if content.get("format") == FORMAT:
        raise InputError(f"{file} is an RGR checkpoint already.")
    state = find_state(content, file)
    names, unused = assign(classes, len(state[CLASSIFIER]), file)
    a, state = recognise(state, recorded(content) | settings.adopt, file)
    log.info(
        "%s is a %s detector. Weights cannot tell the following; if it was built otherwise, say so under "
        "`adopt` in rgr.toml: min_size = %d, max_size = %d, norm_eps = %g, anchor_sizes = %s.",
        file,
        a.backbone,
        a.min_size,
        a.max_size,
        a.norm_eps,
        list(map(list, a.anchor_sizes)),
    )
    return Checkpoint(a, (names,), state, unused=unused)
