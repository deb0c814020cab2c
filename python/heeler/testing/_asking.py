"""Calls a function on another rank, whatever that rank's main thread is doing."""

from __future__ import annotations

import _thread
import contextlib
import io
import marshal
import os
import pickle
import socket
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from heeler.testing._errors import headline
from heeler.testing._world import World


class NoAnswer(Exception):
    """The rank has gone, or did not answer in time."""


@contextlib.contextmanager
def _address(world: World, rank: int) -> Iterator[str]:
    """Only this user can enter the folder. Its own path may be too long for a socket."""
    folder = os.open(world._folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/socket{rank}"
    finally:
        os.close(folder)


def serve(world: World) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.settimeout(None)
    with _address(world, world.rank) as address:
        listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    # Unlike threading's, this thread is not seen by a test that counts its own.
    _thread.start_new_thread(_await_questions, (listener,))


def _await_questions(listener: socket.socket) -> None:
    while True:
        _thread.start_new_thread(_answer, (listener.accept()[0],))


def _answer(connection: socket.socket) -> None:
    with contextlib.suppress(OSError), connection, connection.makefile("rb") as question:
        try:
            answer = pickle.dumps((pickle.load(question)(), None))
        except BaseException as error:
            answer = pickle.dumps((None, headline(error)))
        connection.sendall(answer)


def ask(world: World, rank: int, function: Callable[[], Any], seconds: float) -> Any:
    if rank == world.rank:
        return function()
    question = io.BytesIO()
    try:
        _FunctionPickler(question).dump(function)
    except Exception as error:
        raise TypeError(f"cannot send {function!r} to rank {rank}: {error}") from None
    try:
        with socket.socket(socket.AF_UNIX) as connection, _address(world, rank) as address:
            connection.settimeout(seconds)
            connection.connect(address)
            connection.sendall(question.getvalue())
            with connection.makefile("rb") as answer:
                value, problem = pickle.load(answer)
    except (OSError, EOFError) as error:
        raise NoAnswer from error
    if problem is not None:
        raise RuntimeError(f"on rank {rank}, {function!r} raised {problem}")
    return value


class _FunctionPickler(pickle.Pickler):
    """Also takes lambdas and nested functions. Unlike cloudpickle's, they use the receiver's globals."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, types.FunctionType) or "<" not in value.__qualname__:
            return NotImplemented
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        return _rebuild_function, (
            marshal.dumps(value.__code__),
            value.__globals__["__name__"],
            cells,
            *defaults,
        )


def _rebuild_function(code: bytes, module: str, cells: list[Any], defaults: Any, keywords: Any) -> Any:
    closure = tuple(map(types.CellType, cells))
    function = types.FunctionType(marshal.loads(code), vars(sys.modules[module]), None, defaults, closure)
    function.__kwdefaults__ = keywords
    return function
