"""Tells a value that the job spells out from one that it makes up, such as a time or a random name."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from .surroundings import Surroundings

FOLDER = "the working folder"
PATH = "sys.path"
_MOST_TEXT = 1 << 20


def list_fleeting(seen: Surroundings) -> list[str]:
    """The variables, PATH or FOLDER that hold a word which is not in the job's code or settings."""
    values = {PATH: " ".join(seen.path), FOLDER: seen.folder}
    values.update({name: native or "" for name, (_, native) in seen.variables.items()})
    words = {name: {word for word in _words(value) if len(word) > 3} for name, value in values.items()}
    unknown = set().union(*words.values()) - _words(" ".join(seen.given))
    for file in seen.files:
        if unknown:
            unknown -= _words(_read(file))
    return [name for name in values if words[name] & unknown]


def _read(path: str) -> str:
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, errors="replace") as text:
                return text.read(_MOST_TEXT)
    return ""


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text))
