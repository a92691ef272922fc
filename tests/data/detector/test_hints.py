import pytest
import torch

from rgr_data import Architecture, Detections, Detector, Target, random_checkpoint
from rgr_data.detector.hints import graded_labels
from rgr_data.detector.samples import Samples
from tests.samples import TINY_DETECTOR

HERE, NEAR, FAR = [0.0, 0, 10, 10], [1.0, 0, 11, 10], [30.0, 30, 40, 40]
NOTHING = torch.zeros(0, 4), torch.zeros(0, dtype=torch.int64)


def hinted(*hints):
    return Target(*NOTHING, Detections(*map(torch.tensor, zip(*hints, strict=True))))


def samples(*rows):
    image, label, corners = map(torch.tensor, zip(*rows, strict=True))
    return Samples(image, None, None, label, corners, None)


def test_only_background_on_a_hint_of_its_own_image_is_graded():
    targets = [Target(*NOTHING), hinted((HERE, 1, 0.5), (NEAR, 1, 0.25), (HERE, 2, 0.125))]
    drawn = samples((1, 0, NEAR), (1, 0, FAR), (1, 3, HERE), (0, 0, HERE))
    assert graded_labels(drawn, targets, 4, 0.5).tolist() == [
        [0.375, 0.5, 0.125, 0],
        [1, 0, 0, 0],
        [0, 0, 0, 1],
        [1, 0, 0, 0],
    ]


def test_hints_that_add_up_to_more_than_certainty_share_it():
    (row,) = graded_labels(samples((0, 0, HERE)), [hinted((HERE, 1, 0.75), (NEAR, 2, 0.5))], 3, 0.5)
    assert row.tolist() == pytest.approx([0, 0.6, 0.4])


def test_a_hint_is_resized_with_its_image_and_pulls_only_its_own_class_up():
    checkpoint = random_checkpoint(Architecture(**TINY_DETECTOR), ("cat", "car"), seed=0)
    image = torch.randint(256, (128, 128, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    # They tile the lower right quarter, which lies outside the resized image unless they are resized too.
    boxes = [[x, y, x + 48.0, y + 48] for x in (64.0, 72, 80) for y in (64.0, 72, 80)]
    pulls = []
    for target in (Target(*NOTHING), hinted(*((box, 2, 0.8) for box in boxes))):
        detector = Detector(checkpoint, "fp32", torch.device("cpu")).train()
        torch.manual_seed(0)
        detector([image] * 4, [target] * 4).rois.classification.sum().backward()
        pulls.append(-detector.roi_heads.box_predictor.cls_score.bias.grad)
    background, cat, car = (pulls[1] - pulls[0]).tolist()
    assert car > 0.7
    assert (background, cat) == pytest.approx((-car, 0), abs=1e-4)
