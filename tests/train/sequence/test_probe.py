"""An old class that the source cannot show."""

import shutil
from pathlib import Path

import pytest

from rgr_data import InputError
from rgr_train import run


@pytest.fixture
def without_triangles(settings, shapes, detectors):
    shutil.copytree(shapes / "replay/circle", "replay/circle")
    Path("replay/triangle").mkdir()
    for number in (1, 2, 3):
        shutil.copy(shapes / f"replay/circle/000{number}.png", "replay/triangle")
    given = {
        "data": shapes / "train",
        "test_data": shapes / "test",
        "old": detectors / "old.pth",
        "methods": "igr",
    }
    replay = {"tau": 0.7, "old_quota": 3}
    return lambda **changes: settings(**given, generator={"folder": "replay"}, replay=replay, **changes)


def test_it_stops_a_run_before_any_training_and_each_time(without_triangles):
    for _ in range(2):
        with pytest.raises(InputError, match=r"triangle \(3 other class only\).*--waive triangle\."):
            run(without_triangles())
    assert not Path("rgr-work/detectors").exists()


def test_a_waived_class_is_not_replayed(without_triangles):
    (result,) = run(without_triangles(waive="Triangle"))
    assert [(row.name, row.kept) for row in result.tasks[1].replay] == [("circle", 3)]
    for waive, cause in {"triangel": "Did you mean 'triangle'", "circle,triangle": "--method pseudo"}.items():
        with pytest.raises(InputError, match=cause):
            run(without_triangles(waive=waive))


def test_an_experiment_reports_it_and_goes_on(without_triangles, caplog):
    (result,) = run(without_triangles(protocol="2-2"))
    assert [row.kept for row in result.tasks[1].replay] == [3, 0]
    assert "No image of triangle passed" in caplog.text
