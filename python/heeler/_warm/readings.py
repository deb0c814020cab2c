"""Which variables are read."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def is_among(name: str, readings: set[str]) -> bool:
    return name in readings or any(f"{name[:length]}*" in readings for length in range(len(name) + 1))


@contextmanager
def noting_variables(note: Callable[[str], None]) -> Iterator[None]:
    """Note each reading: a name, or a prefix and "*" where code goes through the whole environment."""
    kind = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__

    class Name(str):
        is_filtered = False

        def startswith(self, prefix: Any, *rest: Any) -> bool:
            self.is_filtered = True
            for each in prefix if isinstance(prefix, tuple) else [prefix]:
                note(f"{each}*")
            return super().startswith(prefix, *rest)

    def noting_get(environment: os._Environ[str], name: str) -> str:
        if type(name) is not Name:
            note(os.fsdecode(name))
        return get(environment, name)

    def noting_iterate(environment: os._Environ[str]) -> Iterator[str]:
        for plain in iterate(environment):
            name = Name(plain) if isinstance(plain, str) else plain
            yield name
            if not getattr(name, "is_filtered", False):
                note("*")

    kind.__getitem__, kind.__iter__ = noting_get, noting_iterate  # type: ignore[method-assign]
    try:
        yield
    finally:
        kind.__getitem__, kind.__iter__ = get, iterate  # type: ignore[method-assign]
