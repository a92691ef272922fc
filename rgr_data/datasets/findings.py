"""All that is wrong with a dataset. Readers note a bad record and go on, so that one pass finds all."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rgr_data.errors import InputError

log = logging.getLogger(__name__)

ROTATED = "is a rotated box, whose corners do not enclose its object. Export upright boxes"


@dataclass(frozen=True)
class Repair:
    summary: str
    cases: Iterable[str]
    """A sentence for each. There may be a million, so they are made on demand."""


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Keep the block's error, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.errors.append(str(error))

    def settle(self) -> None:
        """Raise the first error, or tell each kind of repair once."""
        if self.errors:
            others = f" `rgr-data check` lists all {len(self.errors)} errors." if self.errors[1:] else ""
            raise InputError(self.errors[0] + others)
        for repair in self.repairs:
            log.warning("%s", repair.summary)
