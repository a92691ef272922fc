"""The `rgr-train` command."""

from pathlib import Path
from typing import Annotated

import typer

import rgr_train
from rgr_data import InputError

from . import options, render
from .console import FAILURE, application
from .options import setting, settings_from

app = application("Teach a Faster R-CNN new classes, and evaluate it. Reads ./rgr.toml; flags win.")

Images = Annotated[
    list[Path], typer.Argument(metavar="IMAGES", help="Image files and folders of them, or one DATASET.")
]
AsFiles = Annotated[
    bool, typer.Option("--as-files", help="Take a folder's images and ignore any label files in it.")
]


@app.command()
def run(
    config: Annotated[
        Path | None, typer.Argument(metavar="CONFIG", help="Settings. [default: ./rgr.toml]")
    ] = None,
    old: Annotated[Path | None, setting("old", "--old", "CKPT")] = None,
    data: Annotated[Path | None, setting("data", "--data", "DATASET")] = None,
    test_data: Annotated[Path | None, setting("test_data", "--test-data", "DATASET")] = None,
    methods: Annotated[list[str] | None, setting("methods", "--method", "M")] = None,
    model: options.Model = None,
    lora: options.Lora = None,
    folder: options.Folder = None,
    preset: options.Preset = None,
    weights: options.Weights = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything and list the steps.")] = False,
    assignments: options.Set = None,
    workdir: options.Workdir = None,
    as_json: options.Json = False,
) -> None:
    """Take one or more methods through a sequence of tasks."""
    if config and config.is_dir():
        raise InputError(f"{config} is a folder, not a config. Give a dataset with --data.")
    flags = {
        "old": old,
        "data": data,
        "test_data": test_data,
        "methods": ",".join(methods) if methods else None,
        "generator.model": model,
        "generator.lora": lora,
        "generator.folder": folder,
        "preset": preset,
        "training.weights": weights,
        "training.epochs": epochs,
        "seed": seed,
        "workdir": workdir,
    }
    settings = settings_from(flags, assignments, config)
    if dry_run:
        render.show(rgr_train.plan(settings), as_json, render.plan)
    else:
        render.show(rgr_train.run(settings), as_json, render.runs)


@app.command()
def fit(
    exports: Annotated[list[Path], typer.Argument(metavar="EXPORT", help="Exports, or any other datasets.")],
    out: Annotated[Path, typer.Option(metavar="CKPT", help="Where the detector goes.")],
    old: Annotated[
        Path | None, typer.Option(metavar="CKPT", help="Start from this detector, and add classes.")
    ] = None,
    classes: options.Task = None,
    keep_old_labels: options.KeepOldLabels = False,
    preset: options.Preset = None,
    weights: options.Weights = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    workdir: options.Workdir = None,
    as_json: options.Json = False,
) -> None:
    """Train one detector. After an interruption, the same command resumes."""
    flags = {"preset": preset, "training.weights": weights, "training.epochs": epochs, "seed": seed}
    settings = settings_from({**flags, "workdir": workdir}, assignments)
    result = rgr_train.fit(exports, out, settings, old=old, classes=classes, keep_old_labels=keep_old_labels)
    render.show(result, as_json, render.fit)


@app.command("eval")
def evaluate(
    dataset: options.Dataset,
    checkpoint: Annotated[Path | None, typer.Option(metavar="CKPT", help="The detector to evaluate.")] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="RESULTS.json", help="Or its boxes, in COCO's results format.")
    ] = None,
    split: options.Split = None,
    classes: options.Task = None,
    allow_seen: Annotated[
        bool, typer.Option("--allow-seen", help="Accept images that it was trained on.")
    ] = False,
    assignments: options.Set = None,
    workdir: options.Workdir = None,
    as_json: options.Json = False,
) -> None:
    """Measure VOC, COCO and objectness AP."""
    result = rgr_train.evaluate(
        dataset,
        settings_from({"workdir": workdir}, assignments),
        checkpoint=checkpoint,
        predictions=predictions,
        split=split,
        classes=classes,
        allow_seen=allow_seen,
    )
    render.show(result, as_json, render.metrics)


@app.command()
def predict(
    images: Images,
    checkpoint: Annotated[Path, typer.Option(metavar="CKPT", help="The detector.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for results.json and images.json.")],
    pictures: Annotated[
        bool, typer.Option("--pictures", help="Also draw each image with its boxes.")
    ] = False,
    min_score: Annotated[
        float | None,
        typer.Option(metavar="S", help="Leave out weaker boxes. [default: none; in pictures, 0.5]"),
    ] = None,
    split: options.Split = None,
    as_files: AsFiles = False,
    assignments: options.Set = None,
    workdir: options.Workdir = None,
    as_json: options.Json = False,
) -> None:
    """Write a detector's boxes in COCO's results format."""
    result = rgr_train.predict(
        images,
        checkpoint,
        out,
        settings_from({"workdir": workdir}, assignments),
        pictures=pictures,
        min_score=min_score,
        split=split,
        as_files=as_files,
    )
    render.show(result, as_json, render.prediction)


@app.command()
def drift(
    images: Images,
    old: Annotated[Path, typer.Option(metavar="CKPT", help="The detector in use.")],
    new: Annotated[Path, typer.Option(metavar="CKPT", help="The detector that would replace it.")],
    score: Annotated[float | None, setting("drift.score", "--score", "S")] = None,
    fail_under: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit 1 if an old class agrees less, or is unmeasured."),
    ] = None,
    waive: Annotated[
        str | None, typer.Option(metavar="SPEC", help="These classes may be unmeasured and still pass.")
    ] = None,
    allow_seen: Annotated[
        bool, typer.Option("--allow-seen", help="Also use images that a detector was trained on.")
    ] = False,
    split: options.Split = None,
    as_files: AsFiles = False,
    assignments: options.Set = None,
    workdir: options.Workdir = None,
    as_json: options.Json = False,
) -> None:
    """Count the old detector's boxes that the new one keeps. Needs no labels."""
    result = rgr_train.drift(
        images,
        old,
        new,
        settings_from({"drift.score": score, "workdir": workdir}, assignments),
        fail_under=fail_under,
        waive=waive,
        allow_seen=allow_seen,
        split=split,
        as_files=as_files,
    )
    render.show(result, as_json, render.drift)
    if result.gate and not result.gate.passed:
        raise typer.Exit(FAILURE)


@app.command()
def init(
    dataset: options.Dataset,
    old: Annotated[Path | None, setting("old", "--old", "CKPT")] = None,
    test_data: Annotated[Path | None, setting("test_data", "--test-data", "DATASET")] = None,
    train_split: Annotated[str | None, setting("train_split", "--train-split", "S")] = None,
    test_split: Annotated[str | None, setting("test_split", "--test-split", "S")] = None,
    workdir: options.Workdir = None,
    as_json: options.Json = False,
) -> None:
    """Write a short rgr.toml for a dataset, unless there is one."""
    result = rgr_train.init(
        dataset, old=old, test_data=test_data, train_split=train_split, test_split=test_split, workdir=workdir
    )
    render.show(result, as_json, render.init)


@app.command()
def demo(
    workdir: Annotated[Path, typer.Option(metavar="DIR", help="The folder for its data and results.")] = Path(
        "rgr-demo"
    ),
    as_json: options.Json = False,
) -> None:
    """Compare fine-tuning with RGR on drawn shapes, in about a minute."""
    render.show(rgr_train.demo(workdir), as_json, render.demo)
