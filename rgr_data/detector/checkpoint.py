"""A detector on disk: torchvision's own parameters, with class names and architecture beside them."""

from dataclasses import dataclass, field
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torchvision.models.detection import FasterRCNN

from rgr_data.datasets.classes import Names
from rgr_data.detector.architecture import Architecture
from rgr_data.detector.stock import build_torchvision
from rgr_data.errors import InputError, first_line, require_version
from rgr_data.workdir.files import replacing

FORMAT = "rgr-checkpoint"
VERSION = 1


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """Label 0 is the background, and label i the i-th of `classes`. Later tasks only append."""

    architecture: Architecture
    tasks: tuple[Names, ...]
    state: dict[str, Tensor]
    trained_on: frozenset[int] = field(default_factory=frozenset)
    """Short hashes of all training images so far, so that evaluation can refuse them."""

    @property
    def classes(self) -> Names:
        return sum(self.tasks, ())

    def to_torchvision(self) -> FasterRCNN:
        """The detector as a plain torchvision model, in eval mode."""
        with torch.device("meta"):
            model = build_torchvision(self.architecture, len(self.classes))
        model.load_state_dict({name: value.clone() for name, value in self.state.items()}, assign=True)
        # The anchor generator's tensors are no part of the state; it makes them on the CPU regardless.
        return model.eval()

    def save(self, path: Path) -> None:
        content = {
            "format": FORMAT,
            "version": VERSION,
            "architecture": self.architecture.model_dump(mode="json"),
            "tasks": [list(task) for task in self.tasks],
            "trained_on": torch.tensor(sorted(self.trained_on), dtype=torch.int64),
            "model": self.state,
        }
        # Given a path, torch would write the scratch name into the file, and equal detectors would differ.
        with replacing(path) as scratch, scratch.open("wb") as file:
            torch.save(content, file)

    @classmethod
    def load(cls, path: Path | str) -> "Checkpoint":
        content = read_weights(Path(path))
        if content.get("format") != FORMAT:
            raise InputError(
                f"{path} is not an RGR checkpoint: it has no class names. `rgr-train fit` writes one."
            )
        require_version(path, content.get("version", VERSION), VERSION)
        try:
            return cls(
                Architecture.model_validate(content["architecture"]),
                tuple(tuple(task) for task in content["tasks"]),
                content["model"],
                frozenset(content["trained_on"].tolist()),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The checkpoint {path} is damaged: {first_line(error)}.") from error


def read_weights(path: Path) -> dict[str, Any]:
    """A .pth or .safetensors file's dictionary. Nothing but tensors and plain values is unpickled."""
    try:
        content = (
            load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        )
    except (
        OSError,
        RuntimeError,
        EOFError,
        LookupError,
        ValueError,
        UnpicklingError,
        SafetensorError,
    ) as error:
        raise InputError(f"{path} is not a checkpoint, is cut short, or holds more than weights.") from error
    return content if isinstance(content, dict) else {}
