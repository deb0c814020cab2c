"""In a worker: tells the server of the heavy imports that the script makes.

A cold worker loads this too, so it and what it imports keep to modules that every interpreter has loaded or
built in.
"""

from __future__ import annotations

import _thread
import os
import sys
import time

from . import surroundings
from .installation import find_start_up_code
from .outcomes import read_outcome
from .surroundings import USUAL_PACKAGES, Namespaces, Surroundings, Witness, package_of
from .telling import Teller
from .variables import Variables, changed_variables, read_variables
from .writes import Writes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# A part of a package that loads faster than this is not worth a step, since each step can go stale.
_WORTH_SECONDS = 0.05
_WORTH_A_SERVER_SECONDS = 0.3
# The first optimizer imports it, just before the first step. The server must not wait to see how that goes.
_TOLD_AT_ONCE = "torch._dynamo"
_RUN_AT_EACH_START = ("sitecustomize", "usercustomize")


class Lookout:
    tells_first = False  # A scout does not make a heavy import, but tells of it and ends.
    is_unasked = True  # Then each part is a step, since a step is handed over only at its own import.

    def __init__(
        self, packages: set[str], witness: Witness, tell: Callable[[str, Surroundings], None]
    ) -> None:
        self._packages = packages
        self._witness = witness
        self._tell = tell
        self._importing: dict[int, Surroundings] = {}  # By thread, during a heavy import.
        self._tried: set[str] = set()
        self._passed_over: list[tuple[str, Surroundings]] = []
        surroundings.watch_imports(self._begin)

    def _begin(self, name: str) -> Callable[[], None] | None:
        if name in sys.modules:
            return None
        if (
            package_of(name) in self._packages
            and name not in self._tried
            and _thread.get_ident() not in self._importing
        ):
            return self._begin_heavy(name)
        return lambda: self._witness.note_loaded(name)

    def _account_for(self, modules: set[str], paths: list[str], values: Variables) -> None:
        self._witness.account_for(modules, paths, [value or "" for _, value in values.values()])

    def _surround(self, name: str) -> Callable[[], None]:
        """Called just before a heavy import, and its result just after."""
        raise NotImplementedError

    def _tell_of(self, name: str, seen: Surroundings) -> None:
        """A step may take in quick parts that came before it, and is then due where they were imported."""
        parts, self._passed_over = self._passed_over, []
        for part, then in parts:
            if self.is_unasked or not then.is_like(seen):
                self._tell(part, then)
        self._tell(name, seen)

    def _note_outcome(self, name: str, seen: Surroundings, modules: set[str]) -> None:
        pass

    def _begin_heavy(self, name: str) -> Callable[[], None]:
        self._tried.add(name)
        package = package_of(name)
        seen = self._importing[_thread.get_ident()] = self._witness.look(name)
        if self.tells_first or name == _TOLD_AT_ONCE:
            self._tell_of(name if package in sys.modules else package, seen)
        modules, path, variables = set(sys.modules), sys.path[:], read_variables()
        began = time.thread_time()
        after = self._surround(name)

        def end() -> None:
            after()
            is_slow = time.thread_time() > began + _WORTH_SECONDS
            del self._importing[_thread.get_ident()]
            self._witness.note_loaded(name)
            self._witness.namespaces.forget_changes()  # They are the import's, and not the script's.
            if name in sys.modules and (package not in modules or is_slow):
                added = [entry for entry in sys.path if entry not in path]
                self._account_for(set(sys.modules) - modules, added, changed_variables(variables))
                self._note_outcome(name, seen, set(sys.modules) - modules)
                self._tell_of(name, seen)
            elif name in sys.modules:
                self._passed_over.append((name, seen))

        return end


class ColdLookout(Lookout):
    """Nobody has asked for it, so it changes nothing, and a fault of its own only makes restarts cold."""

    def __init__(self, address: str) -> None:
        self._teller = Teller(*map(int, address.split()))
        self._writes = Writes()
        self._pid = os.getpid()
        self._seconds = 0.0
        self._is_off = False
        self._has_checked_start = False
        namespaces = Namespaces(follows_own_code=False)
        namespaces.add_missing()
        super().__init__(USUAL_PACKAGES, Witness(namespaces), self._tell_agent)

    def _tell_agent(self, name: str, seen: Surroundings) -> None:
        is_due = self._seconds >= _WORTH_A_SERVER_SECONDS
        if is_due and not self._has_checked_start:
            self._has_checked_start = True
            if file := find_start_up_code():
                self._give_up(f"{file} has to run in each worker")
        self._teller.tell(name, seen, rings=is_due and not self._is_off)

    def _note_outcome(self, name: str, seen: Surroundings, modules: set[str]) -> None:
        seen.outcomes[name] = read_outcome([each for each in modules if package_of(each) in USUAL_PACKAGES])

    def _give_up(self, reason: str) -> None:
        self._is_off = True
        self._teller.tell("", reason, rings=False)

    def _check_customising(self, name: str) -> None:
        file = surroundings.origin(name)
        if file is not None and not surroundings.is_standard(file):
            self._give_up(f"{file} has to run in each worker")

    def _surround(self, name: str) -> Callable[[], None]:
        began = time.thread_time()
        judge = self._writes.begin()

        def after() -> None:
            self._seconds += time.thread_time() - began
            if reason := judge():
                self._give_up(f"{name} cannot be preloaded: {reason}")

        return after

    def _begin(self, name: str) -> Callable[[], None] | None:
        if self._is_off or os.getpid() != self._pid:
            return None
        begin = super()._begin
        if name in _RUN_AT_EACH_START:
            return lambda: self._check_customising(name)
        end = self._guard(lambda: begin(name))

        def guarded_end() -> None:
            if end:
                self._guard(end)

        return guarded_end

    def _guard(self, part: Callable[[], Callable[[], None] | None]) -> Callable[[], None] | None:
        try:
            return part()
        except Exception as error:
            if sys.modules["_heeler_hooks.interruptions"].is_the_scripts(error):
                raise
            self._give_up(f"a worker could not follow its imports: {error!r}")
            return None
