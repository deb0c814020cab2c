"""Takes a preloaded import back, so that a worker can make it for itself in the middle of its script.

Native code cannot be loaded twice. So a compiled module is kept, and given out as it is when the new import
asks for it.
"""

from __future__ import annotations

import gc
import sys
from collections import OrderedDict, defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from .objects import list_all, list_changed_keys
from .surroundings import MISSING, namespace, origin

_CONTAINERS = {dict, defaultdict, OrderedDict, list, set}


class _Change(NamedTuple):
    holder: Any
    before: Any  # Copies of it.
    after: Any
    owner: type | None  # The class whose dictionary it is.


class Undoing:
    def __init__(self) -> None:
        """Call it before the import."""
        self._found = {key: each for key, each in list_all().items() if type(each.holder) in _CONTAINERS}
        self._copies = {key: each.holder.copy() for key, each in self._found.items()}
        self._operators = _list_operators()
        self._changes: dict[int, _Change] = {}
        self._sizes: dict[int, tuple[Any, int, str]] = {}
        self.kept: dict[str, dict[str, Any]] = {}  # Each compiled module, with those inside it.

    def finish(self, modules: dict[str, Any]) -> None:
        """Call it after the import."""
        for name in filter(lambda each: (origin(each) or "").endswith(".so"), modules):
            self.kept[name] = {each: modules[each] for each in modules if f"{each}.".startswith(f"{name}.")}
        for key, (holder, module, name, owner) in self._found.items():
            self._sizes[key] = holder, len(holder), f"{module}.{name}"
            if _identify(holder) != _identify(self._copies[key]):
                self._changes[key] = _Change(holder, self._copies[key], holder.copy(), owner)
        self._operators = [each for each in _list_operators() if each not in self._operators]
        self._found, self._copies = {}, {}

    def is_kept(self, module: str) -> bool:
        return any(module in modules for modules in self.kept.values())

    def take_back(self) -> None:
        """Its modules must be out of sys.modules. What the script has changed meanwhile stays."""
        # torch keeps operators and opaque types in native code too, and refuses to have one twice.
        for library in self._operators:
            library._destroy()
        opaque = namespace(sys.modules.get("torch._library.opaque_object")).get("_OPAQUE_TYPES_BY_NAME")
        for holder, before, after, owner in self._changes.values():
            for name in after.keys() - before.keys() if holder is opaque else ():
                sys.modules["torch._C"]._unregister_opaque_type(name)
            if isinstance(holder, dict):
                _restore_items(holder, before, after, owner)
            elif isinstance(holder, set):
                holder -= after - before
                holder |= before - after
            elif _identify(holder) == _identify(after):
                holder[:] = before
            else:
                added = set(map(id, after)) - set(map(id, before))
                holder[:] = [each for each in holder if id(each) not in added]

    def list_unrepeated(self) -> list[int]:
        """After a second import: the changes that it did not make again, because a kept module made them."""
        return [
            key for key, each in self._changes.items() if _identify(each.holder) == _identify(each.before)
        ]

    def leave_alone(self, changes: list[int]) -> None:
        for key in changes:
            del self._changes[key], self._sizes[key]

    def find_remainder(self) -> str | None:
        """After a second import: what it has left otherwise than the first."""
        return next((name for holder, size, name in self._sizes.values() if len(holder) != size), None)


def _list_operators() -> list[Any]:
    library = namespace(sys.modules.get("torch.library")).get("Library")
    gc.unfreeze()
    found = [each for each in gc.get_objects() if type(each) is library] if library else []
    gc.freeze()
    return found


def _identify(holder: Any) -> list[int]:
    return [*map(id, holder), *map(id, holder.values() if isinstance(holder, dict) else ())]


def _restore_items(holder: dict[Any, Any], before: Any, after: Any, owner: type | None) -> None:
    for key in list_changed_keys(before, after):
        new, old = after.get(key, MISSING), before.get(key, MISSING)
        stays_imported = sys.modules.get(namespace(new).get("__name__", ""), MISSING) is new is not MISSING
        if holder.get(key, MISSING) is not new or stays_imported:
            continue
        if owner is not None:  # A class has to hear of it, for its caches.
            with suppress(AttributeError, TypeError):
                type.__delattr__(owner, key) if old is MISSING else type.__setattr__(owner, key, old)
        elif old is MISSING:
            del holder[key]
        else:
            holder[key] = old
