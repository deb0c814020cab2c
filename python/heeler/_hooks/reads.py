"""In a drill, notes which freshly written files a rank reads, so that the drill can tell that it resumed."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_FILES = 1000
_KERNEL_FOLDERS = ("/proc/", "/sys/")
_CACHE_WORDS = ("cache", "torchinductor")


def install(setting: str) -> None:
    """The setting is the time at which the drill began, and a file for lines of "READ WRITTEN SIZE PATH"."""
    began, _, notes = setting.partition(" ")
    _append(notes, b"")  # That the file is there says that reads are watched.
    drill_began = float(began)
    home = os.getcwd()
    seen: set[str] = set()

    def note(path: str) -> None:
        status = os.stat(path)
        if status.st_mtime < drill_began or path.startswith(_KERNEL_FOLDERS) or not os.path.isfile(path):
            return
        seen.add(path)
        relative = os.path.relpath(path, home)
        if not any(word in relative.lower() for word in _CACHE_WORDS):
            name = (path if relative.startswith("../") else relative).replace("\n", "?")
            _append(notes, os.fsencode(f"{time.time()} {status.st_mtime} {status.st_size} {name}\n"))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or len(seen) >= _MOST_FILES:
            return
        try:
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if arguments[2] & os.O_ACCMODE == os.O_RDONLY and path not in seen:
                note(path)
        except (OSError, TypeError, ValueError):  # It is a descriptor, or the script's own call will fail.
            return

    sys.addaudithook(audit)


def _append(path: str, line: bytes) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(fd, line)
    finally:
        os.close(fd)
