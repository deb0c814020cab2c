"""Carries a test to new interpreters, where the test runner cannot be forked."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import pickle
import sys
import unittest
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from heeler.testing import _runner
from heeler.testing._rank import Call

# What unittest and pytest put on a TestCase or its class.
_RUNNERS_OWN = {*vars(unittest.TestCase()), "pytestmark", "tearDown_exceptions", "_class_cleanups"}


@dataclass(frozen=True)
class Parcel:
    """The arguments stay pickled until the test's module, which may define their classes, has been loaded."""

    module: str
    file: str | None
    name: str
    under_pytest: bool
    arguments: bytes

    def __call__(self) -> Call:
        module = self._load_module()
        test = functools.reduce(getattr, self.name.split("."), module)
        args, kwargs = pickle.loads(self.arguments)
        return Call(test._heeler_test, tuple(args), kwargs)

    def _load_module(self) -> ModuleType:
        """By its file, because pytest can import a module that is not on sys.path."""
        spec = importlib.util.spec_from_file_location(self.module, self.file)
        if self.module in sys.modules or self.file is None or spec is None:
            return importlib.import_module(self.module)
        source = Path(self.file).read_bytes()
        tree = ast.parse(source, self.file)
        if self.under_pytest:
            from _pytest.assertion.rewrite import rewrite_asserts

            rewrite_asserts(tree, source, self.file)
        module = sys.modules[self.module] = importlib.util.module_from_spec(spec)
        exec(compile(tree, self.file, "exec", dont_inherit=True), vars(module))
        return module


def pack(call: Call, reason: str) -> Parcel:
    why = f"The ranks are new interpreters because {reason}"
    name = call.test.__qualname__
    if "<" in name:
        raise TypeError(f"{name} must be at the top of a module or of a class. {why}")
    args = list(call.args)
    values = {**{f"argument {number}": value for number, value in enumerate(args)}, **call.kwargs}
    if args and isinstance(args[0], unittest.TestCase):
        args[0] = case = _PackedCase(args[0])
        del values["argument 0"]
        values.update({f"self.{name}": value for name, value in case.state.items()})
    for label, value in values.items():
        try:
            pickle.dumps(value)
        except Exception as error:
            raise TypeError(f"{label} cannot be pickled: {error}. {why}") from None
    file = getattr(sys.modules.get(call.test.__module__), "__file__", None)
    return Parcel(call.test.__module__, file, name, _runner.is_pytest(), pickle.dumps((args, call.kwargs)))


class _PackedCase:
    """Unpickles as a TestCase with what setUp and setUpClass have stored."""

    def __init__(self, case: unittest.TestCase) -> None:
        self.case = case
        self.state: dict[str, Any] = {}
        for kind in reversed(type(case).__mro__):
            for name, value in vars(kind).items():
                if not name.startswith("__") and name not in _RUNNERS_OWN and not hasattr(value, "__get__"):
                    with contextlib.suppress(Exception):  # The class's body makes most of them again.
                        pickle.dumps(value)
                        self.state[name] = value
        runners = {*_RUNNERS_OWN, case._testMethodName, "tearDown"}
        self.state.update({name: value for name, value in vars(case).items() if name not in runners})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.case), (self.case._testMethodName,), self.state
