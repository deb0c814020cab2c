"""Tells whether an import has printed, logged or saved anything, which a preloaded one would not do again."""

from __future__ import annotations

import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_TEMPFILES_TRIAL = 4  # To find its folder, tempfile writes these bytes and removes them.


def _count() -> int | None:
    try:
        with open("/proc/thread-self/io", "rb", buffering=0) as file:
            _, read, _, written, *_ = file.read().split()
    except (OSError, ValueError):
        return None
    return int(written) if int(read) else None  # A sandbox may show only zeros.


class Writes:
    """Counts this thread's bytes, without the bytecode that Python caches."""

    def __init__(self) -> None:
        self._cached = 0
        importer = vars(sys.modules["_frozen_importlib_external"])
        importer["_write_atomic"] = _native.bracket(importer["_write_atomic"], self._caching)

    def _caching(self, path: str) -> Callable[[], None]:
        before = _count() or 0

        def end() -> None:
            self._cached += (_count() or 0) - before

        return end

    def begin(self) -> Callable[[], str | None]:
        """The result says what speaks against preloading the import that has been made meanwhile."""
        before, cached = _count(), self._cached

        def judge() -> str | None:
            now = _count()
            if before is None or now is None:
                return "this kernel does not count what it writes"
            has_written = now - before - (self._cached - cached) > _TEMPFILES_TRIAL
            return "it prints or writes something" if has_written else None

        return judge
