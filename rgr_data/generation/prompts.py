"""From class names to prompts."""

import re

from rgr_data.datasets.classes import class_key

# Dataset labels that a text encoder would misread, or read as another thing.
READABLE = {
    "diningtable": "dining table",
    "pottedplant": "potted plant",
    "tvmonitor": "tv monitor",
    "mouse": "computer mouse",
    "keyboard": "computer keyboard",
    "remote": "remote control",
    "tie": "necktie",
    "orange": "orange fruit",
    "skis": "pair of skis",
    "scissors": "pair of scissors",
    "broccoli": "head of broccoli",
    "hairdrier": "hair dryer",
}

VOWEL_SOUND = re.compile(r"(?i:(?!uni[cfotv]|u[bfklrst][aeiou]|eu|ewe|one\b)[aeiou]|hour|honou?r|heir)")
# An initialism is spoken letter by letter: an SUV, a UFO.
INITIALISM = re.compile(r"[A-Z]{1,3}\b")


def readable_name(name: str) -> str:
    """Capitals go, but for initialisms, so that "Cat" and "cat" share their images."""
    words = [word if word.isupper() else word.lower() for word in name.replace("_", " ").split()]
    return READABLE.get(class_key(name), " ".join(words) or name)


def article(noun: str) -> str:
    vowel = noun[0] in "AEFHILMNORSX" if INITIALISM.match(noun) else VOWEL_SOUND.match(noun)
    return "an" if vowel else "a"


def prompt_for(name: str, template: str) -> str:
    noun = readable_name(name)
    return template.replace("{a}", article(noun)).replace("{class}", noun)
