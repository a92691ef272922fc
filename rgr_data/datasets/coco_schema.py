"""COCO's JSON, with the fields that an export adds. Masks and unknown keys are skipped unread."""

from typing import Any, Generic, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

EXPORT_VERSION = 1
LABELS_FILE = "labels.json"
IMAGE_FOLDER = "data"
SELECTION_FILE = "selection.json"

Id = int | str
A = TypeVar("A")


class CocoImage(msgspec.Struct, gc=False):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None
    synthetic: bool | None = None
    model: str | UnsetType | None = UNSET
    prompt: str | UnsetType | None = UNSET
    seed: int | UnsetType | None = UNSET
    verdict: str | UnsetType | None = UNSET


class CocoAnnotation(msgspec.Struct, gc=False, kw_only=True):
    id: Any = None
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | bool | None = None
    difficult: int | bool | None = None
    source: Any = None
    score: float | UnsetType | None = UNSET
    attributes: Any = UNSET


class CocoCategory(msgspec.Struct, gc=False):
    id: Id
    name: str | int


class CocoFile(msgspec.Struct, Generic[A], kw_only=True):
    info: Any = None
    images: list[CocoImage]
    categories: list[CocoCategory]
    annotations: list[A]


def export_version(info: object) -> int | None:
    """The format version in an `info` section, or None if another tool wrote it."""
    ours = info.get("rgr") if isinstance(info, dict) else None
    version = ours.get("version") if isinstance(ours, dict) else None
    return version if isinstance(version, int) else None
