"""What an import may depend on, as it is at the moment when a script asks for that import."""

from __future__ import annotations

import os
import sys

from . import _native
from .variables import Variables, changed_variables, read_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

MISSING = object()
USUAL_PACKAGES = {"accelerate", "numpy", "sympy", "torch", "transformers"}

_IMPORTER = sys.modules["_frozen_importlib"]
_IMPORT_STEPS = {name: getattr(_IMPORTER, name) for name in ("_find_and_load", "_lock_unlock_module")}
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PLAIN = (str, bytes, int, float, bool, type(None))
# No import keeps a value from one of these.
_NOT_FOLLOWED = ("__main__", "__mp_main__", "_heeler_", "_frozen_importlib", "importlib._bootstrap")
_LOOKED_UP_LATE = {
    "threading.excepthook",
    "torch.cuda.default_generators",
    "warnings.filters",
    "warnings.formatwarning",
    "warnings.showwarning",
}


class Surroundings:
    def __init__(self, path: list[str], folder: str, **known: Any) -> None:
        self.path = path
        self.folder = folder
        self.variables: Variables = {}  # Those changed since the start: in os.environ, and natively.
        self.cpus = 0
        self.patches: dict[str, str] = {}  # "module.name", and what the script has put there.
        # Modules: their origin, and variables changed since.
        self.earlier: dict[str, tuple[str | None, list[str]]] = {}
        self.environment: dict[str, str] = {}  # As the worker began.
        self.given: list[str] = []  # The job's command and settings.
        self.code: list[str] = []  # The files of its own that have run.
        self.files: list[str] = []  # Those, and its arguments taken as files.
        self.loggers: dict[str, bool] = {}  # And whether each is disabled.
        self.outcomes: dict[str, dict[str, str]] = {}  # Of the import, by its name, if it has been made.
        vars(self).update(known)

    def is_like(self, other: Surroundings) -> bool:
        settings = ("path", "folder", "variables", "cpus")
        return all(getattr(self, name) == getattr(other, name) for name in settings)


def is_looked_up_late(target: str) -> bool:
    """Whether no import keeps the value that "module.name" has."""
    return target in _LOOKED_UP_LATE or (target.startswith("sys.") and target[4:] not in ("stdout", "stderr"))


def watch_imports(begin: Callable[[str], Callable[[], None] | None]) -> None:
    """Python passes through these for a module that is not in sys.modules, or is marked as initialising."""
    for name, function in _IMPORT_STEPS.items():
        setattr(_IMPORTER, name, _native.bracket(function, begin))


def namespace(module: object) -> dict[str, Any]:
    """Without waking a lazy module."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}


def origin(name: str) -> str | None:
    found = getattr(namespace(sys.modules.get(name)).get("__spec__"), "origin", None)
    return found if isinstance(found, str) else "" if name in sys.modules else None


def package_of(module: str) -> str:
    return module.partition(".")[0]


def is_installed(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) or "/site-packages/" in file or "/dist-packages/" in file


def is_standard(file: str) -> bool:
    return file in ("built-in", "frozen") or (file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file)


def is_plain(value: object) -> bool:
    return type(value) in _PLAIN


def describe(value: Any) -> str:
    """The same in two processes for the same value, as far as that can be told."""
    if type(value) is type(describe):
        return f"{value.__code__.co_filename}:{value.__code__.co_firstlineno}"
    return repr(value) if is_plain(value) else f"{type(value).__qualname__} at {id(value)}"


class _Trace:
    """Stands in a copy for an object that the job must be able to free."""

    def __init__(self, value: object) -> None:
        self._id, self._type = id(value), type(value)

    def is_of(self, value: object) -> bool:
        return id(value) == self._id and type(value) is self._type


def is_still(new: object, old: object) -> bool:
    """Whether it is the same, apart from the observers that heeler's hooks put around it at any time."""
    if new is old or (type(old) is _Trace and old.is_of(new)):
        return True
    observer = namespace(sys.modules.get("_heeler_hooks._native")).get("Observer")
    gc = sys.modules.get("gc")  # torch imports it, and a cold worker must not.
    if gc is None or type(new) is not observer:
        return False
    return any(is_still(each, old) for each in gc.get_referents(new))


def _is_lasting(value: object) -> bool:
    return is_plain(value) or issubclass(type(value), (type, type(sys), type(describe)))


class Namespaces:
    """Copies of the modules' globals, which show what has been patched."""

    def __init__(self, follows_own_code: bool = True) -> None:
        self.follows_own_code = follows_own_code  # A copy keeps alive what the script has let go.
        self._copies: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._checked = bytearray()

    def add(self, module: str) -> None:
        if not module.startswith(_NOT_FOLLOWED):
            self._copy(module, namespace(sys.modules.get(module)))

    def _copy(self, module: str, names: dict[str, Any]) -> None:
        replaced = self._copies.get(module)  # It stays alive until `_checked` has let go of it.
        copy = names.copy()
        if replaced and not self.follows_own_code:
            for name, value in copy.items():
                if replaced[1].get(name) is not value and not _is_lasting(value):
                    copy[name] = _Trace(value)
        self._copies[module] = names, copy
        if replaced and replaced[0] is not names:
            self._checked.clear()

    def add_missing(self) -> None:
        for module in sys.modules.keys() - self._copies.keys():
            self.add(module)

    def forget_changes(self) -> None:
        for module in _native.changed(self._copies, self._checked):
            self._copy(module, self._copies[module][0])

    def take_changes(self) -> Iterator[tuple[str, dict[str, Any], str, object]]:
        """Each module, its globals, a name bound anew since the last call, and its old value."""
        for module in _native.changed(self._copies, self._checked):
            names, before = self._copies[module]
            self._copy(module, names)
            for name, old in before.items():
                new = names.get(name, MISSING)
                if (
                    new is not old
                    and not is_still(new, old)
                    and (callable(old) or not name.startswith("_"))
                    and not is_looked_up_late(f"{module}.{name}")
                ):
                    yield module, names, name, old


def _list_loggers() -> dict[str, bool]:
    manager = getattr(namespace(sys.modules.get("logging")).get("root"), "manager", None)
    loggers = getattr(manager, "loggerDict", {}).copy()
    return {str(name): bool(each.disabled) for name, each in loggers.items() if hasattr(each, "disabled")}


class Witness:
    """Follows what a script does to its process, from just before it starts."""

    def __init__(self, namespaces: Namespaces) -> None:
        self.namespaces = namespaces
        self._variables = read_variables()
        self._environment = {name: own for name, (own, _) in self._variables.items() if own is not None}
        self._finders = list(sys.meta_path)
        self._accounted = set(sys.modules)
        self._loaded_with: dict[str, dict[bytes, bytes]] = {}
        self._patches: dict[str, str] = {}
        self._added_paths: list[str] = []
        self._folder = os.getcwd()
        self._given = [*sys.argv, *sys.path, *self._environment.values(), self._folder, os.uname().nodename]
        self._arguments = sys.argv[:]
        self._code: list[str] = []
        namespaces.forget_changes()

    def note_loaded(self, module: str) -> None:
        self._loaded_with[module] = vars(os.environ)["_data"].copy()
        file = origin(module)
        is_own = bool(file and os.path.isabs(file) and not is_installed(file))
        if file and is_own and not module.startswith(_NOT_FOLLOWED):
            self._code.append(file)
        if self.namespaces.follows_own_code or not is_own:
            self.namespaces.add(module)

    def account_for(self, modules: set[str], paths: list[str], values: list[str]) -> None:
        """These come from an import that the server makes too."""
        self._accounted |= modules
        self._added_paths += paths
        self._given += values

    def look(self, module: str) -> Surroundings:
        for owner, names, name, _ in self.namespaces.take_changes():
            self._patches[f"{owner}.{name}"] = describe(names.get(name, MISSING))
        patches = dict(self._patches)
        if self._has_own_finder(package_of(module)):
            patches["sys.meta_path"] = "a finder"
        dtype = namespace(sys.modules.get("torch._C")).get("get_default_dtype")
        if dtype and str(dtype()) != "torch.float32":
            patches["torch.get_default_dtype"] = str(dtype())
        modes = namespace(sys.modules.get("torch._C")).get("_len_torch_function_stack")
        if modes and modes() and not self.namespaces.follows_own_code:
            patches["torch.get_default_device"] = "a mode"
        variables = changed_variables(self._variables)
        path = [str(entry) for entry in sys.path if entry not in self._added_paths]
        try:
            folder = os.getcwd()
        except OSError:
            folder = "removed"
        code = [os.path.join(self._folder, file) for file in (self._find_script(), *self._code)]
        return Surroundings(
            path,
            folder,
            variables=variables,
            cpus=len(os.sched_getaffinity(0)),
            patches=patches,
            earlier=self._list_earlier(),
            environment=self._environment,
            given=self._given[:],
            code=code,
            loggers=_list_loggers(),
            files=code + [os.path.join(self._folder, argument) for argument in self._arguments[1:]],
        )

    def _find_script(self) -> str:
        """Under -m, the packages above the script run before it is known."""
        main = namespace(sys.modules.get("__main__")).get("__file__")
        return str(main or (self._arguments[1] if self._arguments[0] == "-c" else self._arguments[0]))

    def _has_own_finder(self, package: str) -> bool:
        added = [finder for finder in sys.meta_path if finder not in self._finders]
        return any(hasattr(finder, "find_spec") and finder.find_spec(package, None) for finder in added)

    def _list_earlier(self) -> dict[str, tuple[str | None, list[str]]]:
        now = vars(os.environ)["_data"]
        earlier = {}
        for module in sys.modules.keys() - self._accounted:
            then = self._loaded_with.get(module, now)
            since = {name for name, _ in then.items() ^ now.items()} if then != now else ()
            earlier[module] = origin(module), [os.fsdecode(name) for name in since]
        return earlier
