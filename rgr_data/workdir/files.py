"""Write files so that no reader ever sees half of one."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import msgspec

from rgr_data.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a free name beside `path`, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def walk(folder: Path, *, follow_links: bool = False) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk`, with each folder as the prefix of its files' names below `folder`: "" or "a/b/"."""
    for parent, folders, files in os.walk(folder, followlinks=follow_links):
        yield f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./"), folders, files


def require_reachable(path: Path) -> None:
    if blocker := next((parent for parent in path.absolute().parents if parent.is_file()), None):
        raise InputError(f"Cannot write {path}: {blocker} is a file.")


def require_new(path: Path) -> None:
    require_reachable(path)
    if path.exists():
        raise InputError(f"{path} exists already. Delete it, or give another --out.")


def to_json(value: object, indent: int = 2) -> bytes:
    data = msgspec.json.encode(value, enc_hook=str)
    return msgspec.json.format(data, indent=indent) if indent else data


def write_json(path: Path, value: object, indent: int = 2) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(to_json(value, indent))


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as scratch:
        shutil.copyfile(source, scratch)


def link_or_copy(source: Path, target: Path, spare: Path | None = None) -> None:
    """Give `source`'s content a second name: a hard link where the file system allows one.

    Failing that, `spare` is the one copy of it near `target`, made if need be, to link to instead.
    """
    try:
        # Linking a symbolic link would link the pointer, which breaks when the folder moves.
        target.hardlink_to(source.resolve() if source.is_symlink() else source)
    except OSError:
        if not spare:
            copy_file(source, target)
            return
        if not (spare.exists() and filecmp.cmp(source, spare, shallow=False)):
            copy_file(source, spare)
        link_or_copy(spare, target)
