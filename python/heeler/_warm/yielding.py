"""Keeps a server that nobody asked for from taking the CPU or the memory that the ranks want."""

from __future__ import annotations

import os
import time
from contextlib import suppress

FIRST_TO_BE_KILLED = "1000"
_REST_FOR_EACH_WAIT = 4
_LONGEST_REST = 1.0
_NAP = 0.01


class Yielding:
    """While the agent has the server in the background, it rests in proportion to its waits for a CPU."""

    def __init__(self, server: int) -> None:
        self._server = server
        self._waited = _seconds_waited()

    def rest(self) -> None:
        waited = _seconds_waited()
        until = time.monotonic() + min((waited - self._waited) * _REST_FOR_EACH_WAIT, _LONGEST_REST)
        if until - time.monotonic() < _NAP:
            return
        while time.monotonic() < until and os.sched_getscheduler(self._server) == os.SCHED_BATCH:
            time.sleep(_NAP)
        self._waited = _seconds_waited()


def swap_oom_score(score: str) -> str:
    """Any process may raise its own, and lower it again as far as it was."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "r+b", buffering=0) as file:
        old = file.read()
        file.write(score.encode())
        return old.decode()
    return score


def _seconds_waited() -> float:
    with suppress(OSError), open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
        return int(file.read().split()[1]) / 1e9
    return 0
