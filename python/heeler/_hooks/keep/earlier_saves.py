"""Code on the way back to the kept step runs again, with later weights. Its checkpoints must not get them."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

from .problems import warn

_WRITER = "_open_zipfile_writer"  # torch.save looks it up at each call, however the script imported that.


class EarlierSaves:
    """Has torch.save write beside a whole checkpoint, and not over it."""

    def __init__(self) -> None:
        self._open_writer: Any = None
        self._asides: dict[str, str] = {}

    def spare(self) -> None:
        """For each loop on the way, which shows that the saves before it were repeats."""
        self._settle(are_repeats=True)
        module = sys.modules.get("torch.serialization")
        if self._open_writer is None and hasattr(module, _WRITER):
            self._open_writer = getattr(module, _WRITER)
            setattr(module, _WRITER, self._open_aside)

    def end(self, are_repeats: bool) -> None:
        """They are not if the script has ended without coming back, as after an edit."""
        if self._open_writer is not None:
            setattr(sys.modules["torch.serialization"], _WRITER, self._open_writer)
        self._open_writer = None
        self._settle(are_repeats)

    def _open_aside(self, target: Any, *args: Any, **kwargs: Any) -> Any:
        import zipfile

        if isinstance(target, (str, os.PathLike)) and os.path.isfile(target) and zipfile.is_zipfile(target):
            warn(
                "torch.save leaves earlier checkpoints as they are, until the script is back at the kept step"
            )
            path = os.path.realpath(target)
            folder, name = os.path.split(path)
            target = self._asides[path] = os.path.join(folder, f".heeler-{os.getpid()}-{name}")
        return self._open_writer(target, *args, **kwargs)

    def _settle(self, are_repeats: bool) -> None:
        while self._asides:
            path, aside = self._asides.popitem()
            with contextlib.suppress(OSError):
                os.remove(aside) if are_repeats else os.replace(aside, path)
