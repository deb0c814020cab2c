"""One import that the server has made ahead: what it depended on, and what it did."""

from __future__ import annotations

import atexit
import os
import sys
import warnings
from typing import Any

from .exits import ExitHandler
from .loggers import Loggers
from .objects import Reading
from .readings import is_among
from .surroundings import MISSING, Surroundings, namespace
from .undoing import Undoing
from .variables import Variables

# OpenMP's runtimes walk through the environment for these, and do not call getenv.
_OPENMP = {"OMP_*", "GOMP_*", "KMP_*"}
_SET_BY_EVERY_USE = {"tempfile.tempdir"}


def modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


class Step:
    def __init__(self, name: str, seen: Surroundings, is_a_guess: bool) -> None:
        self.name = name
        self.is_a_guess = is_a_guess  # The script has not been seen to make this import.
        self.seen = seen
        # What it depended on.
        self.needs: list[Step] = []
        self.variables: set[str] = set()
        self.variables_by_module: dict[str, set[str]] = {}
        self.objects: Reading = {}
        self.origins: dict[str, str | None] = {}
        self.files: dict[str, int] = {}
        self.at_hand: set[str] = set()  # The modules that it could have used.
        self.is_native = False
        # What it did.
        self.modules: dict[str, Any] = {}  # Those of the packages that are to be preloaded.
        self.packages: list[str] = []  # Their names: those at the top, and the rest.
        self.parts: list[str] = []
        self.bindings: list[tuple[dict[str, Any], str, object, object]] = []  # Where, name, old and new.
        self.patches: dict[str, str] = {}
        self.variables_set: Variables = {}
        self.paths_added: list[str] = []
        self.filters: list[object] = []  # Those of warnings that it put first.
        self.loggers: Loggers = {}
        self.exit_handlers: list[ExitHandler] = []
        self.outcome: dict[str, str] = {}
        self.is_alone = False  # It is plain Python with no other package in it, so it can run again.
        self.is_hidden = False
        # For a step that no scout comes to: how to take it back, and what its native parts have read.
        self.undoing: Undoing | None = None
        self.kept_variables: set[str] = set()

    def reads(self, variable: str) -> bool:
        return is_among(variable, self.variables) or (self.is_native and is_among(variable, _OPENMP))

    def find_edit(self) -> str | None:
        edited = [file for file, time in self.files.items() if modified(file) != time]
        return f"{edited[0]} has changed since it was preloaded" if edited else None

    def list_other_variables(self, now: Surroundings) -> list[str]:
        names = sorted(now.variables.keys() | self.seen.variables.keys())
        return [name for name in names if now.variables.get(name) != self.seen.variables.get(name)]

    def find_difference(self, now: Surroundings) -> str | None:
        """Why the import might give something else in these surroundings."""
        for name in self.list_other_variables(now):
            if self.reads(name):
                return f"it reads {name}, which the script does not always set to the same value"
        if now.path != self.seen.path:
            return "sys.path is not always the same when the script imports it"
        if now.folder != self.seen.folder:
            return "the working folder is not always the same when the script imports it"
        if self.is_native and now.cpus != self.seen.cpus:
            return "the worker has another number of CPUs"
        for module, (origin, since) in now.earlier.items():
            if self.origins.get(module, origin) != origin:
                return f"the script has put another {module} in place"
            for name in since:
                if is_among(name, self.variables_by_module.get(module, set())):
                    return f"the script changes {name} after it has imported {module}"
        for target, value in now.patches.items():
            # The script, or a library that it has used, may have done what this import does too.
            outcome = self.patches.get(target, value if target in _SET_BY_EVERY_USE else None)
            if target.rpartition(".")[0] in self.at_hand and outcome != value:
                return f"the script changes {target} before importing it"
        for target, value in now.outcomes.get(self.name, {}).items():
            if self.outcome.get(target, value) != value:
                return f"{target} comes out otherwise where the script imports it"
        return None

    def hide(self) -> None:
        """Make it look undone, so that Python tells when something asks for it."""
        self.is_hidden = True
        self._put_filters_first([])
        for handler in self.exit_handlers:
            handler.is_hidden = handler.module in self.modules
        for names, name, old, new in self.bindings:
            _rebind(names, name, new, old)
        for package in self.packages:
            self._mark(package, True)
        for name in self.parts:
            sys.modules.pop(name, None)

    def conceal(self) -> None:
        """Leave no sign of it in sys.modules."""
        self.hide()
        for package in self.packages:
            sys.modules.pop(package, None)

    def take_back(self) -> None:
        assert self.undoing
        self.conceal()
        for package in self.packages:
            self._mark(package, False)
        for handler in self.exit_handlers:
            handler.is_on &= handler.module not in self.modules or self.undoing.is_kept(handler.module)
        self.undoing.take_back()

    def register_exit_handlers(self) -> None:
        for handler in self.exit_handlers:
            if handler.module not in self.seen.earlier:
                atexit.register(handler)

    def show(self) -> None:
        sys.modules.update(self.modules)
        for package in self.packages:
            self._mark(package, False)
        for names, name, old, new in self.bindings:
            _rebind(names, name, old, new)
        self._put_filters_first(self.filters)
        for handler in self.exit_handlers:
            handler.is_hidden = False
        self.is_hidden = False

    def _put_filters_first(self, first: list[object]) -> None:
        if self.filters:
            names = vars(warnings)
            names["filters"][:] = first + [each for each in names["filters"] if each not in self.filters]
            names["_filters_mutated"]()

    def _mark(self, package: str, is_initialising: bool) -> None:
        spec = namespace(self.modules[package]).get("__spec__")
        if spec is not None:
            spec._initializing = is_initialising


def _rebind(names: dict[str, Any], name: str, expected: object, value: object) -> None:
    if names.get(name, MISSING) is not expected:
        return
    if value is MISSING:
        del names[name]
    else:
        names[name] = value
