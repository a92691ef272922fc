"""A method's own folder: its final detector and all its figures."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from rgr_data import ClassSummary, Step, copy_file, read_json, read_summaries, write_json
from rgr_train.deploying.agreement import Agreement
from rgr_train.deploying.drift import SHEET_FILE, read_agreement
from rgr_train.metrics.summary import Metrics
from rgr_train.sequence.graph import Node, path_of
from rgr_train.sequence.methods import METRICS_FILE, Methods
from rgr_train.settings import Method
from rgr_train.training.job import MODEL_FILE


@dataclass(frozen=True)
class TaskResult:
    number: int
    classes: tuple[str, ...]
    metrics: Metrics | None
    """On all classes seen so far. None without test labels for any of them."""
    replay_export: Path | None
    replay: list[ClassSummary]


@dataclass(frozen=True)
class MethodResult:
    method: Method
    folder: Path
    """Holds model.pth, metrics.json and settings.json."""
    metrics: Metrics
    tasks: list[TaskResult]
    drift: Agreement | None
    """With the first detector, where an old class has no test labels."""
    drift_sheet: Path | None


class Outcome:
    def __init__(self, methods: Methods, method: Method) -> None:
        self._methods = methods
        self._method = method
        tasks = [methods.last] if method == "joint" else range(methods.last + 1)
        self._parts = {
            task: (methods.replay(method, task), methods.evaluation(method, task)) for task in tasks
        }
        self._drift = methods.drift(method)
        figures = [node for nodes in (*self._parts.values(), [self._drift]) for node in nodes if node]
        self.node = Node(f"Save {method}", self._step, (*figures, methods.detector(method, methods.last)))

    def result(self) -> MethodResult:
        folder = self.node.step.folder
        metrics, sheet = _read_metrics(folder / METRICS_FILE), folder / SHEET_FILE if self._drift else None
        return MethodResult(self._method, folder, metrics, self._tasks(), self._agreement(), sheet)

    def _step(self, *paths: Path) -> Step:
        model = paths[-1]
        workdir = self._methods.workdir

        def build(folder: Path) -> None:
            copy_file(model, folder / MODEL_FILE)
            tasks = self._tasks()
            final = msgspec.to_builtins(tasks[-1].metrics)
            figures = {"method": self._method, **final, "tasks": tasks, "drift": self._agreement()}
            write_json(folder / METRICS_FILE, figures)
            if self._drift:
                copy_file(path_of(self._drift) / SHEET_FILE, folder / SHEET_FILE)
            write_json(folder / "settings.json", self._methods.settings.model_dump(mode="json"))

        # The paths are named after their inputs, so together they name the run.
        steps = [path.relative_to(workdir.root).as_posix() for path in paths]
        return Step(workdir.place("runs", self._method, steps), build)

    def _agreement(self) -> Agreement | None:
        return read_agreement(path_of(self._drift)) if self._drift else None

    def _tasks(self) -> list[TaskResult]:
        return [
            TaskResult(
                number=task + 1,
                classes=self._methods.curriculum.tasks[task],
                metrics=_read_metrics(path_of(evaluation)) if evaluation else None,
                replay_export=path_of(replay) if replay else None,
                replay=read_summaries(path_of(replay)) if replay else [],
            )
            for task, (replay, evaluation) in self._parts.items()
        ]


def _read_metrics(file: Path) -> Metrics:
    return read_json(file, Metrics, "a file of metrics")
