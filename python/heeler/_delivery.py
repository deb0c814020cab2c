"""Timeout, and the parts of its delivery that are easier in Python, for src/worker/lib/python/delivery.c."""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType

from heeler import _native
from heeler._bare_jumps import is_at_bare_jump as is_at_bare_jump
from heeler._bare_jumps import is_before_bare_jump as is_before_bare_jump
from heeler._cancelling import Overrun as Overrun
from heeler._cancelling import current_canceller as current_canceller
from heeler._threads import start_thread as start_thread


class Timeout(TimeoutError):
    """A section ran past its limit."""

    __module__ = "heeler"

    section: str | None = None
    limit: float = 0.0
    host: str = ""
    rank: int = 0


# What one thread posts to another. Making an instance gives the exception that is due in that thread.
PostedTimeout, PostedOverrun = (
    type(base.__name__, (base,), {"__new__": _native.claim_posted, "__module__": base.__module__})
    for base in (Timeout, Overrun)
)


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


def _calls(frame: FrameType | None, outermost: FrameType | None = None) -> Iterator[CodeType]:
    while frame is not None and frame is not outermost:
        yield frame.f_code
        frame = frame.f_back


def is_saving(thread: int, outermost: FrameType | None, error: BaseException | None) -> bool:
    """Whether the thread is in a function that saves, other than one that overran and so got `error`."""
    calls = {code for code in _calls(sys._current_frames().get(thread), outermost) if "save" in code.co_name}
    trace = error.__traceback__ if error is not None else None
    if trace is not None:
        calls.difference_update(_calls(trace.tb_frame))
    while trace is not None:
        calls.discard(trace.tb_frame.f_code)
        trace = trace.tb_next
    return bool(calls)


def was_caught_by_name(error: Timeout) -> bool:
    """Whether the handler that took it is meant for timeouts, and not for any OSError or any exception."""
    caught_at = error.__traceback__
    if caught_at is None:
        return False
    catching = [kind.__name__ for kind in Timeout.__mro__] + ["IOError"]
    for instruction in dis.get_instructions(caught_at.tb_frame.f_code):
        is_lookup = instruction.opcode in dis.hasname
        if is_lookup and instruction.offset > caught_at.tb_lasti and instruction.argval in catching:
            return instruction.argval in ("Timeout", "TimeoutError")
    return False
