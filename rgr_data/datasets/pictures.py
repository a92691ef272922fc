"""Draw boxes on images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from rgr_data.datasets.dataset import Image
from rgr_data.datasets.images import open_image

Corners = Sequence[float]


@dataclass(frozen=True)
class Outline:
    xyxy: Corners
    colour: str
    """In any of Pillow's notations. It should be light: the text on it is black."""
    text: str = ""
    text_below: bool = False


def outlined(
    image: Image, outlines: Sequence[Outline], longest_side: int, window: Corners | None = None
) -> PIL.Image.Image:
    """The upright image, or its part `window`, scaled to `longest_side`. Later outlines lie on top."""
    left, top, right, bottom = window or (0, 0, image.width, image.height)
    scale = longest_side / max(right - left, bottom - top)
    size = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
    picture = open_image(image.path).resize(size, box=(left, top, right, bottom))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(12, longest_side // 60))
    for outline in outlines:
        x0, y0, x1, y1 = ((np.array(outline.xyxy) - (left, top, left, top)) * scale).tolist()
        pen.rectangle((x0, y0, x1, y1), outline=outline.colour, width=max(2, longest_side // 400))
        if outline.text:
            *_, width, height = np.add(font.getbbox(outline.text), (0, 0, 4, 2)).tolist()
            x = max(0, min(x0, picture.width - width))
            y = min(y1, picture.height - height) if outline.text_below else max(0, y0 - height)
            pen.rectangle((x, y, x + width, y + height), fill=outline.colour)
            pen.text((x + 2, y), outline.text, fill="black", font=font)
    return picture
