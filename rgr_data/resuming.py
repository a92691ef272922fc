"""The file from which an interrupted training carries on."""

import logging
import time
from pathlib import Path
from typing import Any

import torch

from rgr_data.workdir.files import replacing
from rgr_data.workdir.ranks import is_main_process

log = logging.getLogger(__name__)


class Saves:
    """Keeps the state dicts of `parts` in `file`, at most `seconds` old."""

    def __init__(self, file: Path, seconds: float, **parts: Any) -> None:
        self._file, self._seconds, self._parts = file, seconds, parts
        self._saved_at = time.monotonic()

    def resume(self, steps: int) -> int:
        """Restore the parts, and return how many of the `steps` are done."""
        if not self._file.exists():
            return 0
        state = torch.load(self._file, map_location="cpu", weights_only=True)
        for name, part in self._parts.items():
            # Loss scaling has no state on a device that needs none.
            if state[name]:
                part.load_state_dict(state[name])
        log.info("Resuming after step %d of %d.", state["step"], steps)
        return state["step"]

    def save_if_due(self, step: int) -> None:
        if is_main_process() and time.monotonic() - self._saved_at >= self._seconds:
            with replacing(self._file) as scratch:
                torch.save(
                    {"step": step} | {name: p.state_dict() for name, p in self._parts.items()}, scratch
                )
            self._saved_at = time.monotonic()
