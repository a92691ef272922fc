"""A folder that is built once."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from rgr_data.workdir.ranks import is_main_process, wait_for_all_processes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    """`build` fills a scratch folder, which takes the name `folder` only once it is whole."""

    folder: Path
    build: Callable[[Path], None]
    resumable: bool = False
    """Keep the scratch folder of an interrupted attempt for `build` to carry on from."""
    collective: bool = False
    """All processes of a job call `build` together. Otherwise one builds and the rest wait."""

    @property
    def done(self) -> bool:
        return self.folder.is_dir()

    def run(self) -> Path:
        """Build the folder unless it exists, and return it."""
        if self.done:
            return self.folder
        leads = is_main_process() or not self.collective
        scratch = self.folder.with_name(f".{self.folder.name}.partial")
        with locked(self.folder) if leads else nullcontext():
            self._meet()
            if not self.done:
                if leads and not self.resumable:
                    shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir(parents=True, exist_ok=True)
                self.build(scratch)
                self._meet()
                if leads:
                    scratch.rename(self.folder)
                self._meet()
        return self.folder

    def _meet(self) -> None:
        if self.collective:
            wait_for_all_processes()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only process at work on `folder`. The lock dies with its holder."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        lock.acquire(timeout=5)
    except Timeout:
        log.info("Waiting for another process that is working on %s.", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
