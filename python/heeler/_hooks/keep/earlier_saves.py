"""Code on the way back to the kept step runs again, with later weights. Its checkpoints must not get them.

src/worker/keep/way.h sees to that. Python's audit events tell it of files, and this adds the native writers.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import time
import zlib
from typing import Any

from . import _native

# The module, a class in it, the function, and the place of the path among its arguments. Each is looked up at
# every save, however the script imported the function that it calls.
_WRITERS = (
    ("torch.serialization", None, "_open_zipfile_writer", 0),
    ("torch.jit._script", "RecursiveScriptModule", "save", 1),
    *(
        (f"safetensors{backend}", None, "serialize_file", 1)
        for backend in ("", ".torch", ".numpy", ".flax", ".tensorflow", ".paddle", ".mlx")
    ),
)
_COARSE_CLOCK = 5  # CLOCK_REALTIME_COARSE, by which Linux dates files.


class _Announcer:
    def __init__(self, writer: Any, place: int) -> None:
        self.writer, self._place = writer, place

    def __get__(self, instance: object, owner: object) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        target = args[self._place] if len(args) > self._place else kwargs.get("filename", kwargs.get("f"))
        sys.audit("heeler.save", target)
        return self.writer(*args, **kwargs)


def _announce_writers(is_on: bool) -> None:
    for module, kind, name, place in _WRITERS:
        owner = sys.modules.get(module)
        owner = getattr(owner, kind, None) if kind else owner
        writer = getattr(owner, name, None)
        if writer is not None and is_on != isinstance(writer, _Announcer):
            setattr(owner, name, _Announcer(writer, place) if is_on else writer.writer)


def _edited_at() -> int:
    try:
        return os.stat(sys.modules["__main__"].__file__ or "").st_mtime_ns
    except (AttributeError, OSError):
        return 0


def file_time() -> int:
    return time.clock_gettime_ns(_COARSE_CLOCK)


def digest_of_command() -> int:
    """The arguments themselves may hold secrets, and the state may go to disk."""
    names = [os.path.basename(str(script)) for script in sys.argv[:1]]
    return zlib.crc32(ascii([*names, *sys.argv[1:]]).encode())


def begin(lineage: int, is_run_alike: bool, copied_at: int, entered_at: int) -> None:
    # A script may import it only when it first saves. A broken install must not fail any other.
    with contextlib.suppress(Exception):
        importlib.import_module("safetensors")
    _native.begin_way(lineage, copied_at, entered_at, _edited_at() if is_run_alike else time.time_ns())
    _announce_writers(True)


def go_on(leg: int) -> None:
    _native.go_on(leg)
    _announce_writers(True)


def arrive(ending: int, inexact: str) -> None:
    try:
        _native.arrive(ending, inexact.encode(errors="replace"))
    finally:
        _announce_writers(False)


def leave(ending: int, is_exit: bool) -> None:
    _native.leave_way(ending, is_exit)
    _announce_writers(False)
