from pathlib import Path

import pytest

from rgr_data import InputError, parse_classes
from rgr_data.datasets.classes import class_key


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("voc:1-3", ("aeroplane", "bicycle", "bird")),
        ("voc:20", ("tvmonitor",)),
        ("VOC: dog, Dining Table, 1", ("dog", "diningtable", "aeroplane")),
        ("coco:79-80", ("hair drier", "toothbrush")),
        ("coco:41", ("wine glass",)),
        ("forklift, pallet,", ("forklift", "pallet")),
        ("sign:stop,sign:yield", ("sign:stop", "sign:yield")),
        (["a,b", "c"], ("a,b", "c")),
    ],
)
def test_specs(spec, expected):
    assert parse_classes(spec) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_class_file_saved_on_windows(encoding):
    Path("classes.txt").write_bytes("café\r\n\r\n traffic light \r\n".encode(encoding))
    assert parse_classes("@classes.txt") == ("café", "traffic light")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("voc:0-3", "within 1-20"),
        ("voc:11-21", "within 1-20"),
        ("voc:5-2", "within 1-20"),
        ("voc:dgo", "Did you mean 'dog'"),
        ("vco:1-10", "Did you mean 'voc'"),
        ("cat,Cat", "twice"),
        (" , ", "empty"),
        ("@absent.txt", "Cannot read absent.txt"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(InputError, match=message):
        parse_classes(spec)


def test_names_match_whatever_their_case_and_separators():
    assert (
        class_key("Dining_Table") == class_key(" dining table") == class_key("dining-table") == "diningtable"
    )
    assert len({class_key(name) for name in ("B", "B-", "B+", "猫", "犬")}) == 5
