import json
from pathlib import Path

import pytest

from rgr_data import InputError, read_dataset
from rgr_train import evaluate
from tests.samples import OLD, coco_content, voc_object, voc_xml, write_coco, write_text, write_voc


def results(*entries):
    keys = "image_id", "category_id", "bbox", "score"
    return write_text(
        Path("results.json"), json.dumps([dict(zip(keys, entry, strict=True)) for entry in entries])
    )


def test_a_checkpoint_is_scored_on_the_images_of_its_classes(shapes, detectors, settings):
    metrics = evaluate(shapes / "test", settings(), checkpoint=detectors / "old.pth")
    assert tuple(metrics.per_class) == OLD
    assert metrics.images == len(read_dataset(shapes / "test").task(OLD))
    assert 75 < metrics.voc07_map <= 100


def test_training_images_are_refused(detectors, settings):
    with pytest.raises(InputError, match=r"160 of the 160 test images.*old\.pth was trained on"):
        evaluate(detectors / "old", settings(), checkpoint=detectors / "old.pth")
    assert (
        evaluate(detectors / "old", settings(), checkpoint=detectors / "old.pth", allow_seen=True).images
        == 160
    )


def test_predictions_use_the_datasets_own_ids(tmp_path):
    content = coco_content()
    content["categories"][1]["id"] = content["annotations"][1]["category_id"] = 18
    content["images"][1]["id"] = content["annotations"][1]["image_id"] = "second"
    dataset = write_coco(tmp_path / "d/labels.json", content)
    file = results(("second", 18, [0, 0, 8, 6], 0.9), (1, 18, [10, 5, 20, 20], 0.5))
    metrics = evaluate(dataset, predictions=file)
    assert {name: scores.voc07_map for name, scores in metrics.per_class.items()} == {"cat": 0, "dog": 100}
    assert (evaluate(dataset, predictions=file, classes="dog").images, metrics.images) == (1, 2)
    assert evaluate(dataset, predictions=results()).coco_ap == 0


def test_predictions_for_voc_use_its_file_names_and_the_place_of_a_class_in_any_split(tmp_path):
    files = {"000004": voc_xml(voc_object("cat")), "000005": voc_xml(voc_object("dog"))}
    root = write_voc(tmp_path / "voc", files, {"train": "000004\n000005", "val": "000005"})
    for image in (5, "000005"):
        assert evaluate(root, predictions=results((image, 2, [10, 5, 20, 20], 1))).coco_ap == pytest.approx(
            100
        )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ((9, 1, [1, 1, 5, 5], 1), "Entry 0 of .* has an image_id that"),
        ((1, 0, [1, 1, 5, 5], 1), "has a category_id that"),
        ((1, 1, [9, 9, -5, 5], 1), "negative width"),
        ((1, 1, [0.1, 0.1, 0.5, 0.5], 1), "normalised"),
    ],
)
def test_bad_predictions_are_named(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        evaluate(write_coco(tmp_path / "d/labels.json"), predictions=results(entry))
