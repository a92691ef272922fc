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
    config = draw_demo(Path(folder).absolute())
    log.info("The demo draws its replay images itself: no diffusion model runs.")
    return DemoResult(config, run(load_settings(RunSettings, config)))


def draw_demo(folder: Path) -> Path:
    """Write what is missing of the demo's data and config, and return the config."""
    shapes, config = folder / "shapes", folder / CONFIG
    if (folder.is_file() or shapes.exists() or config.exists()) and not (shapes / "replay").is_dir():
        raise InputError(f"{folder} holds files that are not the demo's. Give another --workdir.")
    Step(shapes, _draw).run()
    if not config.exists():
        config.write_bytes(resources.files(__package__).joinpath(CONFIG).read_bytes())
    return config


def _draw(folder: Path) -> None:
    classes = list(OUTLINES)
    write_scenes(folder / "train", classes, count=600, seed=1)
    write_scenes(folder / "test", classes, count=300, seed=2)
    write_close_ups(folder / "replay", classes, count=120, seed=3)
