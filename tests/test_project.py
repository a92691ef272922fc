"""The docs, the examples and the packaging agree with the code."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest

import rgr_data
import rgr_train

ROOT = Path(__file__).parent.parent


def test_the_settings_page_is_current():
    page = runpy.run_path(ROOT / "docs/write_settings.py")["page"]()
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == page, "run docs/write_settings.py"


@pytest.mark.parametrize("config", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.name)
def test_example_configs_load(config):
    settings = rgr_data.load_settings(rgr_train.RunSettings, config)
    assert settings.tasks or settings.protocol or settings.sweep["protocol"]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_a_wheel_gets_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [
        path.parent for top in ("cli", "rgr_data", "rgr_train") for path in (ROOT / top).rglob("__init__.py")
    ]
    found = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    assert found == {name.replace("rgr_cli", "cli") for name in listed}


def test_the_tests_that_the_reliability_page_names_exist():
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/reliability.md").read_text(encoding="utf-8"))
    code = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/**/test_*.py"))
    assert len(named) > 30
    assert [name for name in named if f"def {name}(" not in code] == []
