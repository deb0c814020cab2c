"""Which objects an import has read, and whether anything has changed them since."""

from __future__ import annotations

import _lsprof
import gc
import operator
import sys
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from types import CellType, CodeType, FrameType, FunctionType, TracebackType
from typing import Any, NamedTuple

from . import _native
from .surroundings import MISSING, is_standard, is_still, namespace, origin, package_of

# By the id of an object: which of its keys were read, or None for all that it holds.
Reading = dict[int, "set[str] | None"]

# Their state is a cache, or is compared in another way: as variables, sys.path, filters or loggers.
_PASSED_OVER = {
    "_frozen_importlib",
    "_frozen_importlib_external",
    "_heeler_hooks",
    "_heeler_warm",
    "_weakrefset",
}
_PASSED_OVER |= {
    "_abc",
    "abc",
    "importlib",
    "inspect",
    "linecache",
    "logging",
    "os",
    "posixpath",
    "re",
    "sys",
}
_PASSED_OVER |= {"__main__", "tempfile", "threading", "typing", "warnings"}
# Python makes these on demand.
_NO_MATTER = {"__annotations__", "__slotnames__", "__warningregistry__"}
# torch.distributed.nn takes it as a default argument, where None stands for the same group.
_NO_MATTER |= {"_default_pg"}
_NOT_FOLLOWED = (CodeType, FrameType, TracebackType)
_CONTAINERS = (dict, list, set, deque, CellType)
_HEAP_TYPE = 1 << 9


class Found(NamedTuple):
    holder: Any
    module: str  # This module leads to it,
    name: str  # by this global.
    owner: Any  # The class whose dictionary it is, if any.


@contextmanager
def noting_code(ran: list[CodeType]) -> Iterator[None]:
    profiler = _lsprof.Profiler(subcalls=False, builtins=False)
    profiler.enable()
    try:
        yield
    finally:
        profiler.disable()
        ran += [entry.code for entry in profiler.getstats() if isinstance(entry.code, CodeType)]


def list_changed_keys(before: dict[Any, Any], now: dict[Any, Any]) -> list[Any]:
    now = dict(dict.items(now))  # No method of a subclass runs, and no other thread changes it.
    return [
        *(key for key, old in before.items() if now.get(key, MISSING) is not old),
        *(now.keys() - before.keys()),
    ]


class Objects:
    """Copies of all that the steps have read, as it is in the server."""

    def __init__(self) -> None:
        self.found: dict[int, Found] = {}
        self._dictionaries: dict[int, tuple[dict[Any, Any], dict[Any, Any]]] = {}
        self._lists: dict[int, tuple[list[Any], list[Any]]] = {}
        self._others: dict[int, list[object]] = {}
        self._checked = bytearray()
        self._suspects: dict[int, list[Any]] = {}
        self._excused: set[tuple[int, Any, int]] = set()

    def add(self, ran: Iterable[CodeType], hidden: Iterable[str]) -> Reading:
        """Note what this code can have read, outside the modules that a script cannot reach before it."""
        search = _Search(ran, hidden)
        self.found.update(search.found)
        return search.reading

    def copy(self) -> None:
        self._checked.clear()
        for key, (each, *_) in self.found.items():
            if issubclass(type(each), dict):
                self._dictionaries[key] = each, dict(dict.items(each))
            elif type(each) is list:
                self._lists[key] = each, each[:]
            else:
                self._others[key] = gc.get_referents(each)
        _native.changed(self._dictionaries, self._checked, True)

    def excuse_all(self) -> None:
        """Call it before the script runs, when only heeler has changed anything."""
        self._excused = set(self._list_changes())

    @contextmanager
    def excusing(self) -> Iterator[None]:
        before = self._list_changes()
        yield
        self._excused |= self._list_changes() - before

    def _list_changes(self) -> set[tuple[int, Any, int]]:
        """The id of a dictionary, a key, and the id of what is now under that key."""
        for changed in _native.changed(self._dictionaries, self._checked, True):
            now, before = self._dictionaries[changed]
            self._suspects[changed] = list_changed_keys(before, now)
        changes = set()
        for suspect, keys in self._suspects.items():
            now, before = self._dictionaries[suspect]
            values = ((key, dict.get(now, key, MISSING)) for key in keys)
            changes |= {
                (suspect, key, id(new)) for key, new in values if not is_still(new, before.get(key, MISSING))
            }
        return changes

    def find_change(self, reading: Reading) -> str | None:
        for changed, key, _ in self._list_changes() - self._excused:
            names = reading.get(changed, ())
            if names is None:
                return self._describe(changed, "")
            is_read = key in names or (changed in reading and self._is_a_method(changed, key))
            if is_read and not self._is_no_matter(changed, key):
                return self._describe(changed, key)
        for changed in filter(reading.__contains__, _native.changed_lists(self._lists)):
            return self._describe(changed, "")
        for other in filter(reading.__contains__, self._others):
            before, now = self._others[other], gc.get_referents(self.found[other].holder)
            if len(before) != len(now) or not all(map(operator.is_, before, now)):
                return self._describe(other, "")
        return None

    def _is_a_method(self, changed: int, key: str) -> bool:
        """Code that wraps a class's methods finds them by `dir` or `vars`, and holds no name."""
        holder, _, _, owner = self.found[changed]
        return owner is not None and hasattr(type(holder.get(key)), "__get__")

    def _is_no_matter(self, changed: int, key: str) -> bool:
        holder, module, _, _ = self.found[changed]
        is_a_new_part = key not in self._dictionaries[changed][1] and f"{module}.{key}" in sys.modules
        return key in _NO_MATTER or (is_a_new_part and holder.get(key) is sys.modules[f"{module}.{key}"])

    def _describe(self, changed: int, key: str) -> str:
        _, module, name, _ = self.found[changed]
        return f"it reads {'.'.join(filter(None, (module, name, key)))}, which has been changed before it"


def list_all() -> dict[int, Found]:
    """All that can change, and that a module outside the standard library leads to."""
    search = _Search(None)
    for module, scope in search.modules.items():
        if not is_standard(origin(module) or "") and search.is_followed(scope):
            search.follow_globals(scope, set(scope))
    return search.found


class _Search:
    """Code reaches an object only by the names that it holds, or through a container that it has reached."""

    def __init__(self, ran: Iterable[CodeType] | None, hidden: Iterable[str] = ()) -> None:
        self.reading: Reading = {}
        self.found: dict[int, Found] = {}
        self.modules = {name: namespace(each) for name, each in sys.modules.copy().items()}
        self._hidden = set(hidden)
        self._names_of_modules = {id(names): name for name, names in reversed(self.modules.items())}
        self._seen = {
            id(sys.modules),
            id(weakref.finalize),
            *self._names_of_modules,
            *map(id, sys.modules.values()),
            *map(id, () if ran is None else _list_tables_of_backends()),
        }
        by_file = {f"<frozen {name}>": names for name, names in self.modules.items()}
        by_file.update({str(names.get("__file__")): names for names in self.modules.values()})
        homes = ((code, by_file.get(code.co_filename, {})) for code in ran or ())
        self._ran = {id(code): (home, _list_names(code)) for code, home in homes if self.is_followed(home)}
        self._attributes = None if ran is None else set().union(*(names for _, names in self._ran.values()))
        for home, names in self._ran.values():
            self._follow_code(home, names | home.keys() if "*" in names else names)

    def is_followed(self, scope: dict[str, Any]) -> bool:
        module = self._names_of_modules.get(id(scope))
        return module is not None and package_of(module) not in _PASSED_OVER

    def _follow_code(self, home: dict[str, Any], names: set[str]) -> None:
        packages = ["", *accumulate(f"{part}." for part in str(home.get("__package__")).split("."))]
        imported = self.modules.keys() & {package + name for package in packages for name in names}
        scopes = [home, *(self.modules[name] for name in imported)]
        visited = set()
        for scope in scopes:
            if id(scope) not in visited and self.is_followed(scope):
                visited.add(id(scope))
                scopes += filter(None, (namespace(scope[name]) for name in scope.keys() & names))
                self.follow_globals(scope, names)

    def follow_globals(self, scope: dict[str, Any], names: set[str]) -> None:
        module = self._names_of_modules[id(scope)]
        if module in self._hidden:
            return
        self.found[id(scope)] = Found(scope, module, "", None)
        self.reading[id(scope)] = names.union(self.reading.get(id(scope)) or ())
        for name in scope.keys() & names:
            pending = [scope[name]]
            while pending:
                each = pending.pop()
                if id(each) not in self._seen:
                    self._seen.add(id(each))
                    self._follow(each, pending, module, name)

    def _follow(self, each: object, pending: list[object], module: str, name: str) -> None:
        for holder, keys in self._list_holders(each, pending):
            self.reading[id(holder)] = None if self.reading.get(id(holder), keys) is None else keys
            self.found[id(holder)] = Found(
                holder, module, name, each if issubclass(type(each), type) else None
            )
            pending += (
                gc.get_referents(holder)
                if keys is None
                else [holder[key] for key in keys.intersection(holder)]
            )

    def _list_holders(self, each: Any, pending: list[object]) -> Iterator[tuple[Any, set[str] | None]]:
        """Where it keeps what can change, and under which names."""
        kind = type(each)
        if issubclass(kind, _NOT_FOLLOWED) or not (gc.is_tracked(each) or kind is dict):
            return
        if issubclass(kind, type):
            pending += each.__mro__
            if each.__flags__ & _HEAP_TYPE and package_of(str(each.__module__)) not in _PASSED_OVER:
                yield gc.get_referents(vars(each))[0], self._attributes
        elif kind is FunctionType:
            if id(each.__code__) in self._ran or self._attributes is None:
                pending += [each.__closure__, each.__defaults__, each.__kwdefaults__]
                yield vars(each), self._attributes
        elif issubclass(kind, (tuple, frozenset)):
            pending += gc.get_referents(each)
        elif package_of(str(kind.__module__)) not in _PASSED_OVER:
            pending.append(kind)
            attributes = _find_attributes(each)
            if issubclass(kind, _CONTAINERS) or (attributes is None and hasattr(kind, "__slots__")):
                yield each, None
            elif attributes is None:
                pending += gc.get_referents(each)
            if attributes is not None:
                yield attributes, self._attributes


def _list_tables_of_backends() -> list[object]:
    """The first NCCL group adds an entry to each of these, and torch._dynamo only adds another."""
    backend = namespace(sys.modules.get("torch.distributed.distributed_c10d")).get("Backend")
    return [getattr(backend, name, None) for name in ("_plugins", "backend_capability")]


def _find_attributes(each: object) -> dict[str, Any] | None:
    try:
        found = object.__getattribute__(each, "__dict__")
    except (AttributeError, TypeError):
        return None
    return found if type(found) is dict else None


def _list_names(code: CodeType) -> set[str]:
    """With the texts that it may give to getattr or to an import."""
    constants = (part for each in code.co_consts for part in (each if type(each) is tuple else (each,)))
    texts = (each for each in constants if type(each) is str and (each.isidentifier() or each == "*"))
    return {*code.co_names, *texts}
