"""The heavy imports that scouts and workers have made, as they come to the server."""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterator
from contextlib import suppress

from . import _native
from .surroundings import Surroundings
from .telling import LENGTH_BYTES, Teller


class Doubt(Exception):
    """Why restarts are to be cold, where nobody has asked for warm ones."""


class Sightings:
    """A file in memory, and a pipe that wakes its reader."""

    def __init__(self, inherited: list[int]) -> None:
        self._fds = inherited or [_native.open_memory_file(), *os.pipe2(os.O_NONBLOCK)]
        for fd in self._fds:
            os.set_inheritable(fd, False)
        file, _, bell = self._fds
        self.teller = Teller(os.getpid(), file, bell, os.fstat(file).st_ino)
        self.is_start_over = False  # The agent has seen the job make a step.
        self._taken = 0

    def fileno(self) -> int:
        return self._fds[1]

    def close(self) -> None:
        for fd in self._fds:
            os.close(fd)

    def hand_down(self) -> list[int]:
        for fd in self._fds:
            os.set_inheritable(fd, True)
        return self._fds

    def take(self) -> Iterator[tuple[str, Surroundings | str]]:
        with suppress(BlockingIOError):
            os.read(self.fileno(), 1 << 16)
        while (record := self._take_record()) is not None:
            if not record:
                self.is_start_over = True
                continue
            module, news = marshal.loads(record)
            if not module:
                raise Doubt(news)
            yield module, news if isinstance(news, str) else Surroundings(**news)

    def _take_record(self) -> bytes | None:
        head = os.pread(self._fds[0], LENGTH_BYTES, self._taken)
        length = int.from_bytes(head, "little")
        end = self._taken + LENGTH_BYTES + length
        if len(head) < LENGTH_BYTES or end > os.fstat(self._fds[0]).st_size:
            return None
        self._taken = end
        return os.pread(self._fds[0], length, end - length)
