from dataclasses import replace

import pytest
import torch

from rgr_data import Architecture, Detector, random_checkpoint
from rgr_train.training.growth import with_tasks
from tests.samples import TINY_DETECTOR

OLD = random_checkpoint(Architecture(**TINY_DETECTOR), ("cat", "car"), seed=0)
SCORES, BOXES = "roi_heads.box_predictor.cls_score.weight", "roi_heads.box_predictor.bbox_pred.weight"


def test_growing_keeps_every_old_value_and_the_background_row():
    grown = with_tasks(OLD, (*OLD.tasks, ("dog", "bus")), seed=0)
    for name, value in OLD.state.items():
        assert torch.equal(grown.state[name][: len(value)], value), name
    assert (len(grown.state[SCORES]), len(grown.state[BOXES])) == (5, 20)
    assert not torch.equal(grown.state[SCORES][3], grown.state[SCORES][4])
    assert grown.state[SCORES][3:].std().item() == pytest.approx(0.01, rel=0.3)
    assert grown.to_torchvision().roi_heads.box_predictor.cls_score.out_features == 5


def test_a_stage_detector_keeps_only_the_background_row():
    rows = with_tasks(OLD, (("dog",),), seed=0).state[SCORES]
    assert len(rows) == 2
    assert torch.equal(rows[0], OLD.state[SCORES][0])
    assert not (rows[1] == OLD.state[SCORES]).any()


def test_new_classes_share_a_class_agnostic_regressor():
    old = replace(OLD, architecture=Architecture(**TINY_DETECTOR, class_agnostic=True))
    old = replace(old, state=Detector(old).stock_state())
    rows = with_tasks(old, (*old.tasks, ("dog",)), seed=0).state[BOXES]
    assert torch.equal(rows, old.state[BOXES][:4].repeat(4, 1))
