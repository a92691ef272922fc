"""The demo's own diffusion model, judged by detectors that never saw its images."""

import pytest

from rgr_data import generate
from rgr_train.demo.run import GENERATOR
from tests.samples import NEW, OLD


def funnel(settings, detector, classes, **generator):
    own = settings(
        generator={"model": str(GENERATOR), "steps": 10, "guidance": 3, "batch_size": 16, **generator}
    )
    return generate(classes, own, detector=detector, tau=0.7, per_class=16, budget=16).classes


@pytest.mark.parametrize(("detector", "classes"), [("old.pth", OLD), ("stage.pth", NEW)])
def test_the_prompt_decides_the_class_and_igr_rejects_wrong_images(settings, detectors, detector, classes):
    assert all(row.kept >= 12 for row in funnel(settings, detectors / detector, classes))
    swapped = dict(zip(classes, classes[::-1], strict=True))
    for row in funnel(settings, detectors / detector, classes, names=swapped):
        assert row.kept <= 1
        assert row.rejections["other class only"] >= 12


def test_it_is_under_six_megabytes():
    assert 1e6 < sum(file.stat().st_size for file in GENERATOR.rglob("*.*")) < 6e6
