"""Which pipeline and which LoRA the settings mean, known without loading either."""

from dataclasses import dataclass
from pathlib import Path

from rgr_data.datasets.images import list_files
from rgr_data.errors import InputError, listing
from rgr_data.hub import hub_file
from rgr_data.settings import GeneratorSettings
from rgr_data.workdir.keys import content_key
from rgr_data.workdir.layout import Workdir

INDEX_FILE = "model_index.json"
LORA_FILE = "pytorch_lora_weights.safetensors"
MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model")
ADVICE = "Or give a folder as --model."


@dataclass(frozen=True)
class Model:
    location: str
    """A folder or a hub id."""
    commit: str | None
    variant: str | None
    name: str
    identity: str
    """The hash of a folder's files, or the hub id and its commit."""


def find_model(settings: GeneratorSettings, workdir: Workdir) -> Model:
    location, variant = settings.model, settings.variant
    if (folder := Path(location)).exists():
        if not (folder / INDEX_FILE).is_file():
            raise InputError(f"{folder} is not a diffusers pipeline: a folder with a {INDEX_FILE}.")
        files = {name: workdir.digest(folder / name) for name in list_files(folder, MODEL_SUFFIXES)}
        commit, name, identity = None, folder.name, content_key(files)
    else:
        # The hub's cache keeps each file in a folder named after its commit.
        commit = hub_file(location, INDEX_FILE, ADVICE, settings.revision).parent.name
        name, identity = location, f"{location}@{commit}"
    return Model(location, commit, variant, name, f"{identity}:{variant}" if variant else identity)


def find_lora(location: str) -> Path:
    """The file of weights, downloaded if need be."""
    path = Path(location)
    if path.is_dir():
        files = [path / LORA_FILE] if (path / LORA_FILE).is_file() else sorted(path.glob("[!.]*.safetensors"))
        if len(files) != 1:
            raise InputError(f"{path} holds {listing(f.name for f in files) or 'no LoRA'}. Name one file.")
        return files[0]
    if path.is_file():
        return path
    if path.suffix == ".safetensors" or path.is_absolute() or len(path.parts) != 2:
        raise InputError(f"The LoRA {path} does not exist.")
    return hub_file(location, LORA_FILE, "Or give a file as --lora.")
