"""An import's exit handlers, which take the place among the script's that a real import would give them."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any


class ExitHandler:
    """atexit cannot move a handler, and would remove all that are equal to it. So this is added twice."""

    def __init__(self, function: Callable[..., object], /, *arguments: object, **keywords: object) -> None:
        self.module = str(getattr(function, "__module__", None))
        self._call = partial(function, *arguments, **keywords)
        self._function = function
        self.is_on = True
        self.is_hidden = False  # The script has not imported its module.

    def __call__(self) -> None:
        if self.is_on and not self.is_hidden:
            self.is_on = False
            self._call()

    def __eq__(self, other: object) -> bool:
        """Only atexit.unregister asks."""
        self.is_on &= other != self._function
        return False

    def __repr__(self) -> str:
        return repr(self._function)


@contextmanager
def noting_exit_handlers(handlers: list[ExitHandler]) -> Iterator[None]:
    register, is_noting = atexit.register, True

    def noting_register(function: Callable[..., object], /, *arguments: object, **keywords: object) -> Any:
        if not is_noting:  # A module has kept this function.
            return register(function, *arguments, **keywords)
        handlers.append(ExitHandler(function, *arguments, **keywords))
        register(handlers[-1])
        return function

    vars(atexit)["register"] = noting_register
    try:
        yield
    finally:
        atexit.register, is_noting = register, False
