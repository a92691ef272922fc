"""The public datasets that go by name, and where they lie under a data root."""

from dataclasses import dataclass
from pathlib import Path

from rgr_data.errors import InputError, listing


@dataclass(frozen=True)
class NamedDataset:
    catalog: str
    folders: tuple[str, ...]
    """Where its archives unpack to, or people usually put it."""
    parts: tuple[str, ...]
    """What its official splits need."""
    sizes: tuple[int, int]
    """The number of images in those splits."""


NAMED = {
    "voc2007": NamedDataset(
        "voc",
        ("VOCdevkit/VOC2007", "VOC2007"),
        ("ImageSets/Main/trainval.txt", "ImageSets/Main/test.txt", "Annotations", "JPEGImages"),
        (5011, 4952),
    ),
    "coco2017": NamedDataset(
        "coco",
        ("coco", "COCO"),
        ("annotations/instances_train2017.json", "annotations/instances_val2017.json"),
        (118_287, 5000),
    ),
}


def is_named(dataset: Path | str) -> bool:
    """A file or folder that has such a name stands for itself."""
    return str(dataset) in NAMED and not Path(dataset).exists()


def find_dataset(dataset: Path | str, root: Path) -> Path:
    """The folder of a named dataset. Any other path is returned as it is."""
    if not is_named(dataset):
        return Path(dataset)
    name = str(dataset)
    if whole := whole_copy(name, root):
        return whole
    parts = NAMED[name].parts
    begun = [place for place in _places(name, root) if any((place / part).exists() for part in parts)]
    cause = (
        f"{begun[0]} lacks {listing(part for part in parts if not (begun[0] / part).exists())}"
        if begun
        else f"it is not in {root}, as {' or '.join((name, *NAMED[name].folders))}"
    )
    raise InputError(
        f"Cannot find {name}: {cause}. Set data_root, or download it: rgr-train run --data {name} --fetch"
    )


def whole_copy(name: str, root: Path) -> Path | None:
    parts = NAMED[name].parts
    return next((p for p in _places(name, root) if all((p / part).exists() for part in parts)), None)


def _places(name: str, root: Path) -> list[Path]:
    return [
        above.absolute() / folder for above in (root / name, root) for folder in (*NAMED[name].folders, "")
    ]
