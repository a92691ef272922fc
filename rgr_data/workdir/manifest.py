"""What a finished step's files were like, so that damage to them is noticed."""

import os
from pathlib import Path

import msgspec

from rgr_data.workdir.files import walk, write_json
from rgr_data.workdir.keys import file_key


class _Stamp(msgspec.Struct, array_like=True, gc=False):
    size: int
    modified: int
    digest: str | None
    """None below the top level, where the many images are."""


def write_manifest(scratch: Path, folder: Path) -> None:
    """Of the files in `scratch`, which is about to become `folder`. It lies beside that."""
    stamps = {}
    for prefix, _, names in walk(scratch):
        for name in names:
            status = os.stat(os.path.join(scratch, prefix, name))
            digest = None if prefix else file_key(scratch / name)
            stamps[prefix + name] = _Stamp(status.st_size, status.st_mtime_ns, digest)
    write_json(_manifest(folder), stamps, indent=0)


def damage(folder: Path) -> Path | None:
    """A file that is missing or changed. A folder without a readable manifest is taken as it is."""
    try:
        stamps = msgspec.json.decode(_manifest(folder).read_bytes(), type=dict[str, _Stamp])
    except (FileNotFoundError, UnicodeDecodeError, msgspec.DecodeError):
        return None
    return next((folder / name for name, stamp in stamps.items() if not _fits(folder, name, stamp)), None)


def _fits(folder: Path, name: str, stamp: _Stamp) -> bool:
    try:
        status = os.stat(os.path.join(folder, name))
    except FileNotFoundError:
        return False
    # Copying a work folder changes every time, and no content.
    untouched = not stamp.digest or status.st_mtime_ns == stamp.modified
    return status.st_size == stamp.size and (untouched or file_key(folder / name) == stamp.digest)


def _manifest(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.json")
