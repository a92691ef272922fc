"""Results as tables, or as JSON."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import humanize
import typer
from rich import box
from rich.table import Table

import rgr_data

from .console import out

if TYPE_CHECKING:
    from rgr_data import ClassSummary, ExportResult, ReplayResult
    from rgr_train import DemoResult, FitResult, MethodResult, Metrics, PlannedStep, Scores

T = TypeVar("T")


def show(result: T, as_json: bool, render: Callable[[T], None]) -> None:
    if not as_json:
        render(result)
    elif rgr_data.is_main_process():
        typer.echo(rgr_data.to_json(result))


def export(result: "ExportResult") -> None:
    rows = ([name, count.ground_truth, count.pseudo] for name, count in result.boxes.items())
    _table(["class", "ground truth", "pseudo"], rows)
    _line(f"Exported {result.images} images to {result.export}")


def replay(result: "ReplayResult") -> None:
    if result.export:
        _funnel(result.classes)
        _line(f"Exported {sum(row.kept for row in result.classes)} images to {result.export}")
    else:
        rows = ([row.name, f"{row.kept}/{row.quota}", _why_short(row)] for row in result.classes)
        _table(["class", "in the pool", "why short"], rows, text_last=True)


def fit(result: "FitResult") -> None:
    _line(f"Trained on {result.real_images} real and {result.synthetic_images} synthetic images.")
    for number, task in enumerate(result.tasks, 1):
        _line(f"Task {number}: {', '.join(task)}")
    _line(f"Wrote {result.checkpoint}")


def metrics(result: "Metrics") -> None:
    classes = [[name, scores.objects, *_figures(scores)] for name, scores in result.per_class.items()]
    # With two tasks, these are "old" and "new" over again.
    repeated = () if "task 3" in result.groups else ("task 1", "task 2")
    groups = [[name, s.objects, *_figures(s)] for name, s in result.groups.items() if name not in repeated]
    _table(
        ["class", "objects", "VOC07", "VOC area", "COCO AP", "AP50", "AP75", "objectness"], classes, groups
    )
    _line(f"Measured on {result.images} images.")
    if not all(scores.objects for scores in result.per_class.values()):
        _line("A dash means no test objects; such a class is in no mean.")


def runs(results: "list[MethodResult]") -> None:
    for result in results:
        for task in result.tasks:
            if short := [row for row in task.replay if row.kept < row.quota]:
                _line(f"Classes short of their quota in {result.method}'s replay for task {task.number}:")
                _funnel(short)
    rows = []
    for result in results:
        groups, overall = result.metrics.groups, result.metrics
        maps = [groups[name].voc07_map if name in groups else None for name in ("old", "new", "all")]
        rows.append(
            [
                result.method,
                *map(_figure, (*maps, overall.voc_area_map, overall.coco_ap, overall.objectness_ap)),
            ]
        )
    _table(["method", "old", "new", "all", "VOC area", "COCO AP", "objectness"], rows)
    _line(f"old, new and all are 11-point mAP at IoU 0.5, on {results[0].metrics.images} test images.")
    if "old" in (groups := results[0].metrics.groups) and not groups["old"].objects:
        _line(
            "Forgetting was not measured, and 'all' leaves the old classes out. If the test images label "
            "every object of theirs, add --set old_labels_complete=true."
        )
    for result in results:
        _line(f"{result.method}: {result.folder}")


def plan(steps: "list[PlannedStep]") -> None:
    def duration(seconds: float) -> str:
        return humanize.naturaldelta(seconds) if seconds >= 1 else "brief"

    _table(
        ["step", "time"],
        ([step.title, "done" if step.done else duration(step.cost.seconds)] for step in steps),
    )
    total = sum((step.cost for step in steps), rgr_data.Cost())
    left = sum(not step.done for step in steps)
    _line(f"{left} steps to do: roughly {total}." if left else "Nothing is left to do.")


def demo(result: "DemoResult") -> None:
    runs(result.results)
    _line(f"The settings are in {result.config}")


def _funnel(classes: "Sequence[ClassSummary]") -> None:
    rows = ([r.name, r.tried, r.passed, r.hard, f"{r.kept}/{r.quota}", _why_short(r)] for r in classes)
    _table(["class", "tried", "passed", "hard", "kept", "why short"], rows, text_last=True)


def _why_short(row: "ClassSummary") -> str:
    if row.kept >= row.quota:
        return ""
    reasons = [f"{count} {reason}" for reason, count in row.rejections.items()]
    return ", ".join([*reasons, row.ending] if row.ending else reasons)


def _figures(scores: "Scores") -> list[str]:
    values = scores.voc07_map, scores.voc_area_map, scores.coco_ap, scores.coco_ap50, scores.coco_ap75
    return [_figure(value) for value in (*values, scores.objectness_ap)]


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _line(text: str) -> None:
    out.print(text, soft_wrap=True)


def _table(headers: list[str], *sections: Iterable[Sequence[object]], text_last: bool = False) -> None:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    for position, header in enumerate(headers):
        is_text = position == 0 or (text_last and position == len(headers) - 1)
        table.add_column(header, justify="left" if is_text else "right", overflow="fold")
    for rows in sections:
        for row in rows:
            table.add_row(*map(str, row))
        table.add_section()
    out.print(table)
