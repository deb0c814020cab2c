"""Ends the block of a task or greenlet that is waiting, and so is on no thread's stack."""

from __future__ import annotations

import gc
import inspect
import sys
from types import FrameType
from typing import Any


class Overrun(BaseException):
    """Ends a block that a Timeout cannot: `except Exception` misses it. The section makes it a Timeout."""


class Canceller:
    """For one block. delivery.c sets `wanted` before each request, and reads `cancels`."""

    wanted = False
    cancels = 0

    def request(self, frame: FrameType) -> bool:
        """From another thread. False if the block is not being waited for."""
        raise NotImplementedError

    def finish(self, error: BaseException | None) -> bool:
        """After a cancel: whether `error`, with which the block ends, is only that cancel."""
        return False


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


class _TaskCanceller(Canceller):
    """As asyncio.timeout does it."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self.earlier_requests: int = getattr(task, "cancelling", int)()

    def request(self, frame: FrameType) -> bool:
        loop = self.task.get_loop()
        if self.task.done() or not loop.is_running():
            return False
        is_inside = self._is_inside(frame)  # It may be by the time that the loop looks.
        try:
            loop.call_soon_threadsafe(self._cancel, frame)
        except RuntimeError:  # The loop has just closed.
            return False
        return is_inside

    def _is_inside(self, frame: FrameType) -> bool:
        # An asynchronous generator that has yielded has left the task to other work.
        return not frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR or _awaits(self.task.get_coro(), frame)

    def _cancel(self, frame: FrameType) -> None:
        if self.wanted and self._is_inside(frame):
            self.cancels += self.task.cancel()
            self.wanted = False

    def finish(self, error: BaseException | None) -> bool:
        requests = [getattr(self.task, "uncancel", int)() for _ in range(self.cancels)][-1]
        return isinstance(error, sys.modules["asyncio"].CancelledError) and requests <= self.earlier_requests


class _GreenletCanceller(Canceller):
    """As gevent.Timeout does it."""

    def __init__(self, gevent: Any) -> None:
        self.greenlet = gevent.getcurrent()
        self.hub = gevent.get_hub()

    def request(self, frame: FrameType) -> bool:
        loop = self.hub.loop
        if loop is None or not self._is_inside(frame):
            return False
        loop.run_callback_threadsafe(self._cancel, frame)
        return True

    def _is_inside(self, frame: FrameType) -> bool:
        inner = self.greenlet.gr_frame
        while inner is not None and inner is not frame:
            inner = inner.f_back
        return inner is not None

    def _cancel(self, frame: FrameType) -> None:
        if self.wanted and self._is_inside(frame):
            self.cancels += 1
            self.wanted = False
            self.greenlet.throw(Overrun())


def current_canceller(is_asynchronous: bool) -> Canceller | None:
    if not is_asynchronous:
        return _GreenletCanceller(sys.modules["gevent"])
    try:
        task = sys.modules["asyncio"].current_task()
    except (KeyError, RuntimeError):
        return None
    return None if task is None else _TaskCanceller(task)
