"""Find and decode image files."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from rgr_data.workdir.files import walk

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".avif")


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Sorted paths below `folder`, in any case of suffix, less hidden ones such as macOS's `._*`."""
    names = []
    for prefix, folders, files in walk(folder, follow_links=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        names += [prefix + name for name in files if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(names)


def open_image(path: Path) -> Image.Image:
    """The picture as a viewer shows it: upright, in 8-bit RGB, transparency on white."""
    with Image.open(path) as image:
        return as_displayed(image)


def as_displayed(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values at 255, which leaves a white picture.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
