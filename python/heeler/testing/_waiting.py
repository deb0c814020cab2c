"""Waits for conditions, so that tests need no sleeps."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable
from typing import Any

from heeler._limits import Duration, to_seconds
from heeler.testing import _asking, _outcome, _rpc, _world
from heeler.testing._errors import ErrorKind, error_kind, headline

_ANY_TRUE: Any = object()
_SHORTEST_ANSWER = 1.0
_PROBE_SECONDS = 2.0


def wait_until(
    predicate: Callable[[], Any], timeout: Duration = 20, *, rank: int | None = None, equals: Any = _ANY_TRUE
) -> Any:
    """Call `predicate` until its value is true, or `equals` that, and return the value.

    With `rank` it runs on that rank: it sees that rank's globals, and copies of this rank's local variables.
    """
    __tracebackhide__ = True
    if not callable(predicate):
        raise TypeError(f"wait_until needs a function to call, not the value {predicate!r}")
    name = getattr(predicate, "__name__", "<lambda>")
    what = "the condition" if name == "<lambda>" else f"{name}()"
    if equals is _ANY_TRUE:
        return _wait(predicate, bool, f"{what} to hold", timeout, rank)
    return _wait(predicate, lambda value: value == equals, f"{what} to give {equals!r}", timeout, rank)


def wait_until_rank_failed(
    rank: int, pattern: str | re.Pattern[str] | None = None, timeout: Duration = 20
) -> str:
    """Wait until a rank has gone, and return the error that says so, in which `pattern` must be found.

    With RPC that is the error of a call to the rank. Without, it is how the rank ended.
    """
    __tracebackhide__ = True
    world = _world.current_world()
    _check_rank(world, rank)
    if rank == world.rank:
        raise ValueError(f"rank {rank} cannot wait for its own failure")
    running = f"rank {rank} is running"

    def look() -> str:
        if _rpc.is_running():
            error = _rpc.probe(rank, _PROBE_SECONDS)
            return running if error is None else headline(error)
        return _outcome.describe_ending(world._folder, rank) if _world.has_gone(world, rank) else running

    def shows_failure(error: str) -> bool:
        if error == running:
            return False
        if pattern is not None:
            return re.search(pattern, error) is not None
        return error_kind(error) is ErrorKind.PEER_SHUT_DOWN or _world.has_gone(world, rank)

    matching = "" if pattern is None else f" with an error that matches {re.compile(pattern).pattern!r}"
    return str(_wait(look, shows_failure, f"rank {rank} to fail{matching}", timeout, None))


def wait_until_rpc_drained(timeout: Duration = 20, *, rank: int | None = None) -> None:
    """Wait until RPC has no pending futures and no unconfirmed users of remote references."""
    __tracebackhide__ = True
    _rpc.require()
    _wait(_rpc.count_pending, lambda counts: not any(counts.values()), "RPC to drain", timeout, rank)


def wait_until_owners_and_forks(
    owners: int, forks: int, rank: int | None = None, timeout: Duration = 20
) -> None:
    """Wait until a rank, by default this one, owns that many remote references, with that many forks."""
    __tracebackhide__ = True
    _rpc.require()
    wanted = {"owners": owners, "forks": forks}
    _wait(_rpc.count_references, wanted.__eq__, f"{owners} owners and {forks} forks", timeout, rank)


def _check_rank(world: _world.World, rank: int) -> None:
    if not isinstance(rank, int) or not 0 <= rank < world.size:
        raise ValueError(f"rank must be a number from 0 to {world.size - 1}, not {rank!r}")


def _wait(
    look: Callable[[], Any], accepts: Callable[[Any], Any], what: str, timeout: Duration, rank: int | None
) -> Any:
    __tracebackhide__ = True
    seconds = math.inf if timeout is None or timeout == "off" else to_seconds(timeout)
    deadline = time.monotonic() + seconds
    if rank is not None:
        world = _world.current_world()
        _check_rank(world, rank)
        what += f" on rank {rank}"
    last = "no value was seen"
    silence = ""
    for _ in _world.pauses():
        patience = min(max(deadline - time.monotonic(), _SHORTEST_ANSWER), 1e6)
        try:
            value = look() if rank is None else _asking.ask(world, rank, look, patience)
        except _asking.NoAnswer:
            silence = ", which does not answer"
        else:
            if accepts(value):
                return value
            last, silence = f"the last value was {value!r}", ""
        # Outside the handler, or the verdict would take NoAnswer for this rank's own failure.
        if silence and rank is not None and _world.has_gone(world, rank):
            raise TimeoutError(f"gave up waiting for {what}, which has gone; {last}")
        if time.monotonic() >= deadline:
            break
    raise TimeoutError(f"gave up after {seconds:g} s waiting for {what}{silence}; {last}")
