"""Images from any diffusers text-to-image pipeline."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rgr_data.datasets.classes import class_key
from rgr_data.datasets.images import list_files
from rgr_data.errors import InputError
from rgr_data.generation.prompts import prompt_for
from rgr_data.generation.source import Drawing
from rgr_data.hub import hub_file
from rgr_data.progress import Cost
from rgr_data.settings import GeneratorSettings
from rgr_data.workdir.keys import content_key, derive_seed
from rgr_data.workdir.layout import Workdir

if TYPE_CHECKING:
    from rgr_data.generation.sampler import Sampler

INDEX_FILE = "model_index.json"
MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model")


class DiffusionSource:
    """Knows its images' identity from files alone, and loads the pipeline only to draw new ones."""

    def __init__(self, settings: GeneratorSettings, seed: int, workdir: Workdir) -> None:
        self.batch_size = settings.batch_size
        self._settings = settings
        self._seed = seed
        self._workdir = workdir
        if settings.lora and not settings.lora.exists():
            raise InputError(f"The LoRA {settings.lora} does not exist.")
        self._lora = self._hash(settings.lora) if settings.lora else None
        self._revision: str | None = None
        self._sampler: Sampler | None = None
        self._cost: Cost | None = None
        model = Path(settings.model)
        if model.exists():
            if not (model / INDEX_FILE).is_file():
                raise InputError(f"{model} is not a diffusers pipeline: a folder with a {INDEX_FILE}.")
            self.name, self._model = model.name, self._hash(model)
        else:
            advice = (
                "Check the name, log in with `hf auth login` if it is gated, or give a folder as --model."
            )
            # The hub's cache keeps each file in a folder named after its commit.
            self._revision = hub_file(settings.model, INDEX_FILE, advice).parent.name
            self.name, self._model = settings.model, f"{settings.model}@{self._revision}"

    def identity(self, class_name: str) -> object:
        return {
            "model": self._model,
            "lora": self._lora,
            "prompt": prompt_for(class_name, self._settings.prompt),
            "seed": self._seed,
            **self._settings.model_dump(include={"steps", "guidance", "size"}),
        }

    def capacity(self, class_name: str) -> None:
        return None

    def prepare(self) -> Cost:
        self._cost = self._cost or self._loaded().measure()
        return self._cost

    def draw(self, class_name: str, numbers: Sequence[int]) -> Iterator[Drawing]:
        prompt = prompt_for(class_name, self._settings.prompt)
        seeds = [derive_seed(self._seed, class_key(class_name), number) for number in numbers]
        for start in range(0, len(seeds), self.batch_size):
            yield from self._loaded().sample(prompt, seeds[start : start + self.batch_size])

    def release(self) -> None:
        self._sampler = None

    def _loaded(self) -> "Sampler":
        from rgr_data.generation.sampler import Sampler

        # A pipeline that has run before is on disk, and the network may be gone by now.
        self._sampler = self._sampler or Sampler(self._settings, self._revision, offline=bool(self._cost))
        return self._sampler

    def _hash(self, path: Path) -> str:
        if path.is_file():
            return self._workdir.digest(path)
        return content_key(
            {name: self._workdir.digest(path / name) for name in list_files(path, MODEL_SUFFIXES)}
        )
