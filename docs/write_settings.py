"""Write docs/settings.md from the settings themselves: `python docs/write_settings.py`."""

import json
from pathlib import Path

from pydantic import BaseModel

from rgr_train import RunSettings

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

Both tools read `./rgr.toml`; `rgr-train run` also takes another file. `--set table.key=value` wins over the
file, and a named flag wins over both. Relative paths in a file start at that file's folder. An unknown key is
an error.

`docs/write_settings.py` writes this page from the code.
"""


def cell(value: object) -> str:
    return "unset" if value in (None, (), {}) else f"`{json.dumps(value, default=str)}`"


def table(title: str, about: str, paper: BaseModel, light: BaseModel) -> str:
    rows = []
    for name, field in type(paper).model_fields.items():
        default, other = getattr(paper, name), getattr(light, name)
        if not isinstance(default, BaseModel):
            changed = f"; light: {cell(other)}" if other != default and name != "preset" else ""
            rows.append(f"| `{name}` | {cell(default)}{changed} | {field.description} |\n")
    return f"\n## {title}\n\n{about}\n\n| key | default | meaning |\n|---|---|---|\n{''.join(rows)}"


def page() -> str:
    paper, light = RunSettings(), RunSettings(preset="light")
    text = INTRODUCTION + table("Top level", "These keys go above the first table.", paper, light)
    for name, section in paper:
        if isinstance(section, BaseModel):
            text += table(f"[{name}]", str(section.__doc__), section, getattr(light, name))
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
