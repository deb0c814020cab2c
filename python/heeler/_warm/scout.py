"""Tries the start of the script in a fork that can have no effect, and ends it where it would have one."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from . import _native, standby
from .gate import Gate
from .preload import Preloader
from .readings import is_among, noting_variables
from .surroundings import Surroundings
from .telling import Teller, encode

_EXPLORING_SECONDS = 1.0  # Of CPU time.
_REHEARSING_SECONDS = 0.1
_CHECKING_SECONDS = 5.0
_PASSED = "passed"
_until_exit = ExitStack()


class InScout(BaseException):
    """Takes the scout out of heeler's code, so that the interpreter goes on to the script."""


def explore(preloader: Preloader, teller: Teller, per_rank: list[str], own_arguments: bool) -> None:
    """For the server: add a sighting of the next heavy import, if every rank would come to it alike."""

    def prepare() -> None:
        def tell(module: str, seen: Surroundings) -> None:
            os.write(channel, encode(module, seen))
            _leave()

        def note_reading(reading: str) -> None:
            if any(is_among(variable, {reading}) for variable in per_rank):
                _leave()

        Gate(preloader, tell, _leave, tells_first=True)
        if own_arguments:
            vars(sys)["argv"][1:] = [_Unknown()] * (len(sys.argv) - 1)
        _until_exit.enter_context(noting_variables(note_reading))

    channel = teller.open_for_adding()
    _send(prepare, channel, _EXPLORING_SECONDS)


def comes_to(preloader: Preloader, module: str, seen: Surroundings) -> bool:
    """For the server: whether the worker that was seen makes that import before its first effect."""

    def prepare(answer: Callable[[str], None]) -> None:
        _Checker(preloader, answer, lambda name: name == module, seen)

    return _ask(prepare, _CHECKING_SECONDS / 2) == _PASSED


def check(preloader: Preloader, seen: Surroundings | None = None) -> str | None:
    """What speaks against the steps that cannot be taken back, in this worker or in the one that was seen."""
    steps = [step for step in preloader.steps if not step.undoing]

    def prepare(answer: Callable[[str], None]) -> None:
        _Checker(preloader, answer, lambda name: not any(step.is_hidden for step in steps), seen)

    answer = _ask(prepare, _CHECKING_SECONDS) if steps else _PASSED
    return None if answer == _PASSED else answer or "the script does not make its first imports as before"


class _Checker(Gate):
    def __init__(
        self,
        preloader: Preloader,
        answer: Callable[[str], None],
        is_there: Callable[[str], bool],
        seen: Surroundings | None,
    ) -> None:
        self._answer = answer
        self._is_there = is_there
        if seen:
            standby.apply_environment(dict(os.environ), seen.environment)
        os.environ.pop("HEELER_PAGE", None)  # The library would open it for writing.
        super().__init__(preloader, lambda module, seen: None, answer)

    def _begin(self, name: str) -> Callable[[], None] | None:
        end = super()._begin(name)
        if self._is_there(name):
            self._answer(_PASSED)
        return end


def rehearse(preloader: Preloader) -> str:
    """For a worker: why a preloaded module would not fit the script this time, if that shows so soon."""

    def tell(module: str, seen: Surroundings) -> None:
        if module not in preloader.owners:
            _leave()

    return _ask(lambda answer: Gate(preloader, tell, answer, tells_first=True), _REHEARSING_SECONDS)


def _ask(prepare: Callable[[Callable[[str], None]], object], seconds: float) -> str:
    """The scout's answer, which ends it. It is empty if the scout has ended otherwise."""

    def answer(text: str) -> None:
        os.write(writing, text.encode(errors="replace"))
        _leave()

    reading, writing = os.pipe()
    _send(lambda: prepare(answer), writing, seconds)
    with open(reading, errors="replace") as file:
        return file.read()


def _send(prepare: Callable[[], object], channel: int, seconds: float) -> None:
    pid = os.fork()
    if pid:
        os.close(channel)
        os.waitpid(pid, 0)
        return
    try:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        sys.dont_write_bytecode = True
        prepare()
        sys.addaudithook(_leave_pipes_alone)
        _native.confine_to_reading(channel, seconds)
    except BaseException:
        _leave()
    raise InScout


def _leave(*why: object) -> NoReturn:
    os._exit(0)


class _Unknown:
    """An argument that differs between ranks."""

    __getattr__ = __getitem__ = __str__ = __repr__ = __int__ = __len__ = __eq__ = __hash__ = _leave


def _leave_pipes_alone(event: str, arguments: tuple[Any, ...]) -> None:
    """To read one is to take from it."""
    if event == "open":
        with suppress(OSError, ValueError):
            if stat.S_ISFIFO(os.stat(arguments[0]).st_mode):
                _leave()
