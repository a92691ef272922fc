from pathlib import Path

import pytest

from rgr_data import InputError, load_settings, parse_assignment, revised
from rgr_train import RunSettings
from tests.samples import write_text


def test_overrides_win_over_the_file_which_wins_over_the_preset():
    write_text(
        Path("rgr.toml"), 'preset = "light"\n[training]\nepochs = 2\nbatch_size = 2\n[replay]\ntau = 0.5'
    )
    settings = load_settings(RunSettings, overrides={"training.epochs": 7})
    assert (settings.training.epochs, settings.training.batch_size, settings.replay.tau) == (7, 2, 0.5)
    assert settings.detector.backbone == "resnet18"
    assert load_settings(RunSettings, overrides={"preset": "paper"}).detector.backbone == "resnet50"
    assert revised(settings, {"replay.eta": 0.1}).replay.model_fields_set == {"tau", "eta"}


def test_paths_start_at_the_file_that_holds_them(tmp_path):
    (tmp_path / "configs/sd").mkdir(parents=True)
    text = 'data = "../voc"\ntasks = ["@old.txt", ["a", "b"]]\ngenerator.model = "sd"\n'
    text += 'training.weights = "timm/x"'
    settings = load_settings(RunSettings, write_text(Path("configs/a.toml"), text), {"old": "m.pth"})
    assert (settings.data, settings.old) == (tmp_path / "voc", tmp_path / "m.pth")
    assert (settings.generator.model, settings.training.weights) == (str(tmp_path / "configs/sd"), "timm/x")
    assert settings.tasks == ("@configs/old.txt", ("a", "b"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(encoding):
    write_text(Path("rgr.toml"), "seed = 3\r\n[replay]\r\ntau = 0.5\r\n", encoding)
    assert load_settings(RunSettings).replay.tau == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tau = 0.5", r"Unknown setting 'tau' in rgr\.toml\. Did you mean 'replay\.tau'"),
        ("[training]\nepoch = 1", r"Did you mean 'training\.epochs'"),
        ("[replya]\ntau = 1", "Did you mean 'replay'"),
        ("[replay]\ntau = 90", r"Bad value 90 for 'replay\.tau' in rgr\.toml: .*less than or equal to 1"),
        ('data = ""', "it is empty"),
        ("[replay]\ntau = nan", r"replay\.tau"),
        ('methods = ["rgb"]', "'finetune', 'pseudo', 'igr', 'rgr', 'rgr\\+' or 'joint'"),
        ('[generator]\nprompt = "a cat"', "must contain {class}"),
        ('[generator]\nprompt = "{class} {colour}"', "but not {colour}"),
        ('lora = "mine"', "Did you mean 'generator.lora'"),
        ("[detector]\npyramid_stages = [4]", "anchor_sizes needs 2 lists"),
        ('protocol = "5-5"\ntasks = ["a"]', "not both"),
        ('data = "C:\\Users\\me"', "single quotes"),
    ],
)
def test_mistakes_are_named(text, message):
    write_text(Path("rgr.toml"), text)
    with pytest.raises(InputError, match=message):
        load_settings(RunSettings)


def test_assignments_are_toml_or_plain_text():
    pairs = ["a.b=0.5", 'a=["x"]', "a = some/path", "a=10-10", "a=x=y"]
    assert [parse_assignment(pair)[1] for pair in pairs] == [0.5, ["x"], "some/path", "10-10", "x=y"]
