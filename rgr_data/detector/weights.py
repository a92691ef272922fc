"""Read a file of weights without running anything that it names."""

import io
import os
import zipfile
from collections import OrderedDict
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from rgr_data.errors import InputError
from rgr_data.workdir.files import replacing

UNREADABLE = (
    OSError,
    RuntimeError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    UnpicklingError,
    SafetensorError,
)


class _Skipped:
    """Stands in for what training scripts save beside the weights: arguments, paths, NumPy scalars."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _SkippedMapping:
    """torch puts items only into a real dictionary."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def write_weights(path: Path, content: dict[str, Any]) -> None:
    """The file is whole even after a power cut."""
    # Given a path, torch would write its name into the file, and would not say that the disk is full.
    torch.save(content, buffer := io.BytesIO())
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(buffer.getbuffer())
        file.flush()
        os.fsync(file.fileno())


def read_weights(path: Path) -> dict[str, Any]:
    """A .pth or .safetensors file's dictionary. Nothing but tensors and plain values is unpickled."""
    try:
        content = load_file(path) if path.suffix == ".safetensors" else _unpickled(path)
    except UNREADABLE as error:
        raise InputError(
            f"{path} is not a checkpoint, is cut short, or holds more than weights. "
            "A file of model.state_dict() alone always loads."
        ) from error
    if isinstance(content, _Skipped):
        raise InputError(
            f"{path} holds a whole model, whose loading would run its code. Save model.state_dict() instead."
        )
    return content if isinstance(content, dict) else {}


def _unpickled(path: Path) -> object:
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
    stand_ins: list[Any] = [(_SkippedMapping if n.lower().endswith("dict") else _Skipped, n) for n in foreign]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, "cpu", weights_only=True)
