"""The parts of pytest and unittest that would keep a rank's failures and output to themselves."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import unittest
from collections.abc import Iterator
from typing import Any, NoReturn


class _Subtests:
    """Stands in for pytest's fixture. The first subtest that fails ends the test."""

    def test(self, *args: object, **kwargs: object) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()


def is_pytest() -> bool:
    return "pytest" in sys.modules and "PYTEST_CURRENT_TEST" in os.environ


def skip(reason: str) -> NoReturn:
    __tracebackhide__ = True
    if is_pytest():
        raise sys.modules["pytest"].skip.Exception(reason, _use_item_location=True)
    raise unittest.SkipTest(reason)


def _is_pytests(value: object, *names: str) -> bool:
    return type(value).__module__.startswith(("_pytest.", "pytest_")) and type(value).__name__ in names


@contextlib.contextmanager
def adapted(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Surrounds the test in a rank, and gives its keyword arguments."""
    _show_logs()
    with contextlib.ExitStack() as stack:
        for value in kwargs.values():
            if _is_pytests(value, "CaptureFixture"):
                value._capture = None  # It is the runner's own, and would be shared by all ranks.
                value._start()
                stack.callback(value.close)
        if args and isinstance(args[0], unittest.TestCase):
            # With an outcome, subTest would record a failure in this copy and go on.
            vars(args[0]).update(_outcome=None, _cleanups=[])
            stack.callback(_clean_up, vars(args[0])["_cleanups"])
        yield {
            name: _Subtests() if _is_pytests(value, "Subtests", "SubTests") else value
            for name, value in kwargs.items()
        }


def _clean_up(cleanups: list[Any]) -> None:
    with contextlib.ExitStack() as stack:
        for function, args, kwargs in cleanups:
            stack.callback(function, *args, **kwargs)


def _show_logs() -> None:
    root = logging.getLogger()
    # This one swaps the process's descriptors for the runner's at each record.
    root.handlers = [each for each in root.handlers if not _is_pytests(each, "_LiveLoggingStreamHandler")]
    capturing = [each for each in root.handlers if _is_pytests(each, "LogCaptureHandler")]
    if capturing:
        handler = logging.StreamHandler()
        handler.setFormatter(capturing[0].formatter)
        root.addHandler(handler)
