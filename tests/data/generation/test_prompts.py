import pytest

from rgr_data import GeneratorSettings
from rgr_data.generation.prompts import prompt_for


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("cat", "a cat"),
        ("Traffic_Light", "a traffic light"),
        ("aeroplane", "an aeroplane"),
        ("diningtable", "a dining table"),
        ("pottedplant", "a potted plant"),
        ("tvmonitor", "a tv monitor"),
        ("mouse", "a computer mouse"),
        ("umbrella", "an umbrella"),
        ("unicycle", "a unicycle"),
        ("utility_pole", "a utility pole"),
        ("hourglass", "an hourglass"),
        ("SUV", "an SUV"),
        ("{odd}", "a {odd}"),
    ],
)
def test_prompts_have_readable_names_and_the_right_article(name, ending):
    assert prompt_for(name, GeneratorSettings().prompt) == f"A realistic clear photo of {ending}"
