"""`rgr-train demo`."""

import logging
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from rgr_data import InputError, Step, load_settings
from rgr_train.demo.shapes import OUTLINES, write_close_ups, write_scenes
from rgr_train.sequence.outcome import MethodResult
from rgr_train.sequence.run import run
from rgr_train.settings import RunSettings

log = logging.getLogger(__name__)

CONFIG = "rgr.toml"


@dataclass(frozen=True)
class DemoResult:
    config: Path
    results: list[MethodResult]


def demo(folder: Path | str) -> DemoResult:
    """Draw a dataset of shapes and its config into `folder`, and run that config."""
    folder = Path(folder).absolute()
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
    if folder.exists() and not all((folder / name).exists() for name in ("shapes", "replay", CONFIG)):
        raise InputError(f"{folder} exists and is not the demo's. Give another --workdir.")
    log.info("The demo draws its replay images itself: no diffusion model runs.")
    config = Step(folder, draw_demo).run() / CONFIG
    return DemoResult(config, run(load_settings(RunSettings, config)))


def draw_demo(folder: Path) -> None:
    classes = list(OUTLINES)
    write_scenes(folder / "shapes" / "train", classes, count=600, seed=1)
    write_scenes(folder / "shapes" / "test", classes, count=300, seed=2)
    write_close_ups(folder / "replay", classes, count=120, seed=3)
    (folder / CONFIG).write_bytes(resources.files(__package__).joinpath(CONFIG).read_bytes())
