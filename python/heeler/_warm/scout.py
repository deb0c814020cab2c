"""Tries the start of the script in a fork that can have no effect, and ends it where it would have one."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from . import _native
from .gate import Gate
from .preload import Preloader
from .readings import is_among, noting_variables
from .surroundings import Surroundings
from .telling import Teller, encode

_EXPLORING_SECONDS = 1.0  # Of CPU time.
_REHEARSING_SECONDS = 0.1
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


def rehearse(preloader: Preloader) -> str:
    """For a worker: why a preloaded module would not fit the script this time, if that shows so soon."""

    def tell(module: str, seen: Surroundings) -> None:
        if module not in preloader.owners:
            _leave()

    def object_to(reason: str) -> None:
        os.write(writing, reason.encode(errors="replace"))
        _leave()

    reading, writing = os.pipe()
    _send(lambda: Gate(preloader, tell, object_to, tells_first=True), writing, _REHEARSING_SECONDS)
    with open(reading, errors="replace") as answer:
        return answer.read()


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
