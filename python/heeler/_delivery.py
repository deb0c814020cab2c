"""Timeout, and the parts of its delivery that are easier in Python. src/lib/python/delivery.c calls these."""

from __future__ import annotations

import gc
import inspect
import os
import sys
from _thread import start_new_thread as start_new_thread
from types import FrameType
from typing import TYPE_CHECKING, Any

from heeler import _native

if TYPE_CHECKING:
    import asyncio


class Timeout(TimeoutError):
    """A section ran past its limit."""

    __module__ = "heeler"

    section: str | None = None
    limit: float = 0.0
    host: str = ""
    rank: int = 0


# What one thread posts to another. Making an instance gives the Timeout that is due in that thread.
Posted = type("Timeout", (Timeout,), {"__new__": _native.claim_timeout, "__module__": "heeler"})


def _rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank())
    return max(_native.rank(), 0)


def make_timeout(section: str | None, limit: float, limit_text: str) -> Timeout:
    host, rank = os.uname().nodename, _rank()
    what = f"section {section!r}" if section else "a block"
    error = Timeout(f"{what} ran past its limit of {limit_text} on {host}, rank {rank}")
    error.section, error.limit, error.host, error.rank = section, limit, host, rank
    return error


def do_nothing() -> None:
    pass


def _awaits(awaitable: Any, frame: FrameType) -> bool:
    while awaitable is not None:
        if type(awaitable).__name__ in ("async_generator_asend", "async_generator_athrow", "anext_awaitable"):
            awaitable = gc.get_referents(awaitable)[0]  # They have no attribute for what they drive.
        elif getattr(awaitable, "ag_frame", None) is frame:
            return True
        else:
            inner = (getattr(awaitable, name, None) for name in ("cr_await", "ag_await", "gi_yieldfrom"))
            awaitable = next((each for each in inner if each is not None), None)
    return False


class Canceller:
    """Ends one block of a waiting task, as asyncio.timeout does."""

    def __init__(self, task: asyncio.Task[Any]) -> None:
        self.task = task
        self.earlier_requests: int = getattr(task, "cancelling", int)()
        self.wanted = True
        self.cancelled = False

    def request(self, frame: FrameType) -> bool:
        """From another thread. False if the block is not being waited for."""
        loop = self.task.get_loop()
        if self.task.done() or not loop.is_running() or not self._is_inside(frame):
            return False
        try:
            loop.call_soon_threadsafe(self._cancel, frame)
        except RuntimeError:  # The loop has just closed.
            return False
        return True

    def _is_inside(self, frame: FrameType) -> bool:
        # An asynchronous generator that has yielded has left the task to other work.
        return not frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR or _awaits(self.task.get_coro(), frame)

    def _cancel(self, frame: FrameType) -> None:
        if self.wanted and not self.cancelled and self._is_inside(frame):
            self.cancelled = self.task.cancel()

    def finish(self, error: BaseException | None) -> bool:
        """Whether a Timeout is to take the place of how the block ended."""
        requests: int = getattr(self.task, "uncancel", int)()
        if isinstance(error, sys.modules["asyncio"].CancelledError):
            return requests <= self.earlier_requests
        return error is None


def current_canceller() -> Canceller | None:
    try:
        task = sys.modules["asyncio"].current_task()
    except (KeyError, RuntimeError):
        return None
    return None if task is None else Canceller(task)
