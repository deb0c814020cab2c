"""The few names by which the job's own code could tell a fork from a new Python, whatever it imports."""

from __future__ import annotations

import os
import warnings
from types import CodeType

from .step import modified


class Telltales:
    def __init__(self) -> None:
        self._times: dict[str, int] = {}
        self._found: dict[str, str | None] = {}

    def add(self, files: list[str]) -> None:
        for file in files:
            self._times.setdefault(file, -1)

    def find(self) -> str | None:
        for file, time in self._times.items():
            if modified(file) != time:
                self._times[file] = modified(file)
                self._found[file] = _search_file(file)
            if self._found[file]:
                return f"{file} {self._found[file]}"
        return None


def _search_file(file: str) -> str | None:
    try:
        with open(file, "rb") as source, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            name = _search(compile(source.read(), file, "exec", dont_inherit=True))
    except (OSError, SyntaxError, ValueError, RecursionError) as error:
        return f"cannot be read: {error}"
    return name and f"uses {name}, and so could tell a warm start from a cold one"


def _search(code: CodeType) -> str | None:
    names = {"addaudithook", "meta_path", "path_hooks"}
    if code.co_name != "__hash__" and not os.environ.get("PYTHONHASHSEED", "").isdecimal():
        names.add("hash")  # The ranks of a node would share a seed.
    inner = (_search(each) for each in code.co_consts if isinstance(each, CodeType))
    return next(filter(None, (*names.intersection(code.co_names), *inner)), None)
