"""Code on the way back to the kept step runs again, with later weights. Its checkpoints must not get them.

src/worker/keep/way.h sees to that. Python's audit events tell it of files, and this adds the native writers.
"""

from __future__ import annotations

import functools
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
    ("h5py._hl.files", None, "make_fid", 0),
    *(
        (f"safetensors{backend}", None, "serialize_file", 1)
        for backend in ("", ".torch", ".numpy", ".flax", ".tensorflow", ".paddle", ".mlx")
    ),
)
_COARSE_CLOCK = 5  # CLOCK_REALTIME_COARSE, by which Linux dates files.

_importer: Any = sys.modules["_frozen_importlib"]
_load = _importer._load_unlocked
_is_on_the_way = False


def _replaces_hdf5_file(name: object, mode: str, block_size: object, access: Any, *rest: object) -> bool:
    """h5py opens every file in one place, also one that it only reads, or keeps in memory."""
    is_in_memory = access.get_driver() == sys.modules["h5py.h5fd"].CORE and not access.get_fapl_core()[1]
    return mode == "w" and not is_in_memory


class _Announcer:
    def __init__(self, writer: Any, name: str, place: int) -> None:
        self.writer, self._name, self._place = writer, name, place

    def __get__(self, instance: object, owner: object) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        target = args[self._place] if len(args) > self._place else kwargs.get("filename", kwargs.get("f"))
        if self._name != "make_fid" or _replaces_hdf5_file(*args):
            sys.audit("heeler.save", target)
        return self.writer(*args, **kwargs)


def _announce_writers() -> None:
    for module, kind, name, place in _WRITERS:
        owner = sys.modules.get(module)
        owner = getattr(owner, kind, None) if kind else owner
        writer = getattr(owner, name, None)
        if writer is not None and _is_on_the_way != isinstance(writer, _Announcer):
            setattr(owner, name, _Announcer(writer, name, place) if _is_on_the_way else writer.writer)


def _load_and_announce(spec: Any) -> Any:
    """A script may import a writer only when it first saves."""
    module = _load(spec)
    _announce_writers()
    return module


def _follow_writers(is_on: bool) -> None:
    global _load, _is_on_the_way
    _is_on_the_way = is_on
    if _importer._load_unlocked is _load_and_announce:
        _importer._load_unlocked = _load
    if is_on:
        _load, _importer._load_unlocked = _importer._load_unlocked, _load_and_announce
    _announce_writers()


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
    _native.begin_way(lineage, copied_at, entered_at, _edited_at() if is_run_alike else time.time_ns())
    _follow_writers(True)


def arrive(ending: int, inexact: str) -> None:
    try:
        _native.arrive(ending, inexact.encode(errors="replace"))
    finally:
        _follow_writers(False)


def leave(ending: int, is_exit: bool) -> None:
    _native.leave_way(ending, is_exit)
    _follow_writers(False)
