"""How a scout or a worker tells the server of an import. sightings.py is the other end."""

from __future__ import annotations

import marshal
import os

from .surroundings import Surroundings

LENGTH_BYTES = 4


def encode(module: str, news: Surroundings | str) -> bytes:
    """A text in place of the surroundings is a reason not to preload that module, or with none any."""
    record = marshal.dumps((module, news if isinstance(news, str) else vars(news)))
    return len(record).to_bytes(LENGTH_BYTES, "little") + record


class Teller:
    """Opens a file and a pipe through /proc, so that a worker holds no descriptor and never waits."""

    def __init__(self, pid: int, file: int, bell: int, inode: int) -> None:
        self._file, self._bell = (f"/proc/{pid}/fd/{fd}" for fd in (file, bell))
        self._inode = inode

    def open_for_adding(self) -> int:
        if os.stat(self._file).st_ino != self._inode:
            raise ProcessLookupError("another file has taken the place of the sightings")
        return os.open(self._file, os.O_WRONLY | os.O_APPEND)

    def tell(self, module: str, news: Surroundings | str, rings: bool = True) -> None:
        try:
            with open(self.open_for_adding(), "wb", buffering=0) as file:
                file.write(encode(module, news))
            if rings:
                with open(os.open(self._bell, os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as pipe:
                    pipe.write(b"!")
        except (OSError, ValueError):
            return  # With no server, the next start is cold.
