"""What image files really hold. Each is decoded once, so a broken one fails before any long step."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from rgr_data.datasets.images import as_displayed
from rgr_data.errors import first_line
from rgr_data.limits import IMAGE_BYTES, IMAGE_PIXELS, oversize
from rgr_data.progress import track
from rgr_data.workdir.keys import bytes_key
from rgr_data.workdir.layout import Workdir, has_settled

# EXIF orientations from 5 on swap width and height.
FIRST_SIDEWAYS_ORIENTATION = 5
# Files are handed to the threads, and their facts saved, this many at a time.
CHUNK = 5000
TOO_LARGE = f"over the limit of {IMAGE_PIXELS // 10**6} million pixels"


class ImageFacts(msgspec.Struct, frozen=True, array_like=True, gc=False):
    digest: str = ""
    width: int = 0
    height: int = 0
    orientation: int = 1
    glance: int = 0
    problem: str | None = None


def inspect_images(paths: Sequence[Path | str], workdir: Workdir | None) -> list[ImageFacts]:
    """Facts about each file. With a work folder, only new and changed files are read."""
    cache = workdir.cache("images", ImageFacts) if workdir else None
    known = cache.entries if cache else {}
    facts = [known.get(_stamp(path)) for path in paths]
    unknown = [index for index, found in enumerate(facts) if not found]
    with ThreadPoolExecutor() as threads, track("Checking images", len(unknown)) as advance:
        for start in range(0, len(unknown), CHUNK):
            chunk, fresh = unknown[start : start + CHUNK], {}
            stamps = [_stamp(paths[index]) for index in chunk]
            for index, stamp, found in zip(
                chunk, stamps, threads.map(inspect_image, [paths[i] for i in chunk]), strict=True
            ):
                facts[index] = found
                if stamp and not found.problem:
                    fresh[stamp] = found
                advance(1)
            if cache:
                cache.add(fresh)
    return list(filter(None, facts))


def inspect_image(path: Path | str) -> ImageFacts:
    try:
        if excess := oversize(Path(path), IMAGE_BYTES):
            return ImageFacts(problem=excess)
        data = Path(path).read_bytes()
    except OSError as error:
        return ImageFacts(problem=str(error.strerror).lower())
    digest = bytes_key(data)
    try:
        with Image.open(io.BytesIO(data)) as image:
            width, height = image.size
            if width * height > IMAGE_PIXELS:
                return ImageFacts(digest, problem=TOO_LARGE)
            tag = image.getexif().get(ExifTags.Base.Orientation, 1)
            orientation = int(tag) if tag in range(1, 9) else 1
            # Pillow reports a TIFF's size upright already.
            if orientation >= FIRST_SIDEWAYS_ORIENTATION and image.format != "TIFF":
                width, height = height, width
            image.draft(None, (32, 32))
            return ImageFacts(digest, width, height, orientation, _glance(as_displayed(image)))
    except UnidentifiedImageError:
        return ImageFacts(digest, problem="not an image")
    except Image.DecompressionBombError:
        return ImageFacts(digest, problem=TOO_LARGE)
    except (OSError, SyntaxError, ValueError) as error:
        return ImageFacts(digest, problem=first_line(error))


def _stamp(path: Path | str) -> str:
    """What changes when the file does, but not when an export links to it. Empty if that is unsure."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{os.path.basename(path)!a}"
    return stamp if has_settled(status) else ""


def _glance(image: Image.Image) -> int:
    """The difference hash: one bit per neighbouring pair in a 9×8 thumbnail."""
    grey = np.asarray(image.convert("L").resize((9, 8), Image.Resampling.BOX))
    return int.from_bytes(np.packbits(grey[:, 1:] > grey[:, :-1]).tobytes())
