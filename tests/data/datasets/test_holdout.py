from dataclasses import replace

import msgspec
import numpy as np
import pytest

from rgr_data import InputError, Workdir, automatic_split, content_key, read_dataset
from tests.samples import in_memory, noise, voc_xml, write_voc


def with_glances(glances):
    data = in_memory(["cat"], len(glances))
    images = [
        msgspec.structs.replace(image, digest=content_key(image.id), glance=int(glance))
        for image, glance in zip(data.images, glances, strict=True)
    ]
    return replace(data, images=images)


def distinct(count):
    return np.random.default_rng(0).integers(0, 2**64, count, dtype=np.uint64).tolist()


def ids(dataset):
    return {int(image.id) for image in dataset.images}


def test_a_fifth_is_set_aside_whatever_the_order_or_work_folder(tmp_path):
    data = with_glances(distinct(500))
    train, test = automatic_split(data, Workdir(tmp_path / "a"))
    assert 75 < len(test) < 125
    assert ids(train) == set(range(500)) - ids(test)
    assert ids(automatic_split(replace(data, images=data.images[::-1]), Workdir(tmp_path / "b"))[1]) == ids(
        test
    )


def test_added_near_duplicates_join_their_group_and_move_nothing(workdir):
    glances = distinct(100)
    before = ids(automatic_split(with_glances(glances), workdir)[1])
    after = ids(automatic_split(with_glances(glances + [glance ^ 0b111 for glance in glances]), workdir)[1])
    assert after == before | {number + 100 for number in before}


def test_video_frames_stay_together(tmp_path, workdir):
    root = write_voc(tmp_path / "voc", {f"{v}-{f}": voc_xml(size=None) for v in range(15) for f in range(3)})
    for video in range(15):
        scene = noise(10, 8, seed=video).resize((200, 160))
        for frame in range(3):
            scene.crop((frame, 0, 190 + frame, 160)).save(root / f"JPEGImages/{video}-{frame}.jpg")
    train, test = (
        {i.id.split("-")[0] for i in part.images} for part in automatic_split(read_dataset(root), workdir)
    )
    assert len(train) + len(test) == 15


def test_images_that_are_all_alike_cannot_be_split(workdir):
    with pytest.raises(InputError, match="too few or too alike"):
        automatic_split(with_glances([5] * 30), workdir)
