import os

import numpy as np
import pytest
from PIL import ExifTags, Image

from rgr_data import InputError, read_dataset
from rgr_data.datasets.images import open_image
from tests.samples import save_noise, voc_object, voc_xml, write_text, write_voc

GREY = Image.new("L", (8, 6), 100)


@pytest.mark.parametrize(
    ("name", "picture", "expected"),
    [
        ("grey.png", GREY, 100),
        ("cmyk.tif", GREY.convert("CMYK"), 100),
        ("palette.png", GREY.convert("P"), 100),
        ("opaque.png", GREY.convert("RGBA"), 100),
        ("clear.png", Image.new("RGBA", (8, 6)), 255),
        ("deep.png", Image.fromarray(np.full((6, 8), 100 * 257, dtype=np.uint16)), 100),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, name, picture, expected):
    picture.save(name)
    np.testing.assert_array_equal(open_image(tmp_path / name), np.full((6, 8, 3), expected))


def white_area(picture):
    return list(picture.convert("L").point(lambda value: 255 * (value > 127)).getbbox())


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize(
    ("orientation", "labelled_on"),
    [(n, "upright") for n in range(1, 9)] + [(n, "stored") for n in range(5, 9)],
)
def test_boxes_and_pixels_agree_on_exif_rotation(tmp_path, suffix, orientation, labelled_on):
    stored = Image.new("RGB", (64, 48))
    stored.paste("white", (8, 16, 24, 40))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(path := tmp_path / f"a.{suffix}", exif=exif)
    seen = stored if labelled_on == "stored" else open_image(path)
    left, top, right, bottom = white_area(seen)
    write_text(
        tmp_path / "a.xml", voc_xml(voc_object(box=(left + 1, top + 1, right, bottom)), size=seen.size)
    )
    data = read_dataset(tmp_path)
    assert data.boxes["xyxy"].tolist() == [white_area(open_image(path))]
    assert (data.images[0].width, data.images[0].height) == ((48, 64) if orientation > 4 else (64, 48))


def test_a_truncated_image_stops_the_reading(tmp_path):
    path = write_voc(tmp_path / "voc", {"a": voc_xml()}) / "JPEGImages/a.jpg"
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=r"a\.jpg: .*truncated"):
        read_dataset("voc")


def test_an_edited_image_is_read_again(tmp_path, workdir):
    path = write_voc(tmp_path / "voc", {"a": voc_xml()}) / "JPEGImages/a.jpg"
    os.utime(path, (1000, 1000))
    before = read_dataset("voc", workdir=workdir).key
    assert read_dataset("voc", workdir=workdir).key == before
    save_noise(path, seed=9)
    assert read_dataset("voc", workdir=workdir).key != before
