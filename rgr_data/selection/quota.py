"""Which of a class's images fill its quota."""

import math
from dataclasses import dataclass, field


@dataclass
class Quota:
    """Takes the images that passed IGR, in their order, and gives hard ones priority."""

    size: int
    hard_share: float
    _passed: list[int] = field(default_factory=list, init=False)
    _hard: list[int] = field(default_factory=list, init=False)

    @property
    def hard_places(self) -> int:
        # Rounding first keeps 0.07 × 100, which is 7.000000000000001, from becoming 8.
        return math.ceil(round(self.hard_share * self.size, 9))

    @property
    def open_places(self) -> int:
        """The fewest further images that could settle the selection. At 0, no later one changes it."""
        return max(self.size - len(self._passed), self.hard_places - len(self._hard), 0)

    def offer(self, number: int, hard: bool) -> None:
        self._passed.append(number)
        if hard:
            self._hard.append(number)

    def chosen(self) -> set[int]:
        """The first hard images up to their share, then the first of the others, hard or not."""
        hard = set(self._hard[: self.hard_places])
        others = [number for number in self._passed if number not in hard]
        return hard.union(others[: self.size - len(hard)])
