"""Where things are in a work folder. docs/formats.md draws the tree."""

import time
from os import stat_result
from pathlib import Path
from typing import Any, TypeVar

from rgr_data.errors import InputError
from rgr_data.workdir.keys import content_key, file_key
from rgr_data.workdir.ledger import Ledger

T = TypeVar("T")

# Raise it when a change makes cached results wrong: every step and cache then gets a new name.
RESULTS_VERSION = 1


class Workdir:
    """A work folder. Nothing is created until something is stored."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"The work folder {root} is a file.")
        self.root = root.absolute()
        self.pool = self.root / "pool"
        self.decisions = self.root / "decisions"
        self._caches: dict[str, Ledger[Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Workdir, (self.root,)

    def place(self, section: str, name: str, *inputs: object) -> Path:
        """The folder for the result of `inputs`."""
        return self.root / section / f"{name}-{content_key(RESULTS_VERSION, *inputs)[:16]}"

    def cache(self, name: str, kind: type[T]) -> Ledger[T]:
        """Facts that can be computed again."""
        if name not in self._caches:
            self._caches[name] = Ledger(self.root / "cache" / f"v{RESULTS_VERSION}" / name, kind)
        return self._caches[name]

    def digest(self, path: Path) -> str:
        """The hash of a large file, which is read again only after it has changed."""
        status = path.stat()
        stamp = f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}:{status.st_mtime_ns}:{path.name}"
        known = self.cache("files", str)
        if stamp in known.entries:
            return known.entries[stamp]
        digest = file_key(path)
        if has_settled(status):
            known.add({stamp: digest})
        return digest


def has_settled(status: stat_result) -> bool:
    """Whether another write would change the file's time, on a clock as coarse as FAT's."""
    return time.time() - status.st_mtime > 2
