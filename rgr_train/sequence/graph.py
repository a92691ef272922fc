"""Steps that wait for other steps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rgr_data import Cost, Step


@dataclass(eq=False)
class Node:
    """A step's key has the content of its inputs, so the step is known only once they exist."""

    title: str
    make: Callable[..., Step]
    """Takes the path of each input."""
    inputs: "tuple[Node | Path, ...]" = ()
    cost: Callable[[], Cost] = Cost
    file: str = ""
    """The result's name in the step's folder; empty for the folder itself."""
    check: Callable[[Path], None] = lambda folder: None
    """Raises if the run cannot go on from this step's result."""
    _step: Step | None = field(default=None, init=False)

    @property
    def step(self) -> Step:
        if not self._step:
            self._step = self.make(*map(path_of, self.inputs))
        return self._step

    @property
    def done(self) -> bool:
        return all(isinstance(node, Path) or node.done for node in self.inputs) and self.step.done


def path_of(node: Node | Path) -> Path:
    return node if isinstance(node, Path) else node.step.folder / node.file


def in_order(goals: Iterable[Node]) -> list[Node]:
    """The goals and all that they need, each once and after its inputs."""
    ordered: dict[Node, None] = {}

    def visit(node: Node | Path) -> None:
        if isinstance(node, Node) and node not in ordered:
            for needed in node.inputs:
                visit(needed)
            ordered[node] = None

    for goal in goals:
        visit(goal)
    return list(ordered)
