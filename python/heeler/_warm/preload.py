"""Imports the heavy modules, and finds the reasons why a fork of them would not match a cold start."""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# The first optimizer imports torch._dynamo, which takes as long as torch itself.
DEFAULTS = ("torch", "torch._dynamo", "numpy.random")
# Imported as the script spells them, if it uses them.
_SAFE_PACKAGES = {"accelerate", "numpy", "sympy", "torch", "transformers"}
# torch's and NumPy's native libraries read these as they load, which Python cannot see.
_NATIVE_PREFIXES = ("OMP_", "GOMP_", "KMP_", "MKL_", "MKLDNN_", "OPENBLAS_", "NPY_")
_NATIVE_NAMES = {
    "THP_MEM_ALLOC_ENABLE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_CPP_LOG_LEVEL",
    "TORCH_DISTRIBUTED_DEBUG",
    "TORCH_SHOW_CPP_STACKTRACES",
}


class ColdStart(Exception):
    """Why workers cannot be forked from this process."""


def _script_statements() -> list[ast.stmt]:
    path = sys.argv[0]
    if path == "-m" or not os.path.isfile(path):
        return []
    try:
        with open(path, "rb") as file:
            return ast.parse(file.read()).body
    except (OSError, SyntaxError, ValueError):
        return []  # The worker will say what is wrong with it.


def _imports(statement: ast.stmt) -> list[tuple[str, list[str]]]:
    """The modules that a statement imports, each with the names that it takes from it."""
    if isinstance(statement, ast.Import):
        return [(alias.name, []) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        return [(statement.module, [alias.name for alias in statement.names])]
    return []


def _package(module: str) -> str:
    return module.partition(".")[0]


def _script_folder() -> str:
    """What Python is about to put first on sys.path."""
    return os.getcwd() if sys.argv[0] in ("-m", "-c") else os.path.dirname(os.path.realpath(sys.argv[0]))


def _modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


class Preloaded:
    def __init__(self) -> None:
        self._before = set(sys.modules)
        self._variables: dict[str, str] = {}  # Those read at import, and by which module.
        self._packages: dict[str, str] = {}
        self._editable: dict[str, int] = {}

    def load(self, asked_for: list[str], per_rank: list[str]) -> None:
        for name in DEFAULTS:
            if importlib.util.find_spec(_package(name)):
                self._import(name, [])
        for statement in _script_statements():
            for name, members in _imports(statement):
                if _package(name) in _SAFE_PACKAGES:
                    with suppress(ColdStart):  # The script's own import will raise it again.
                        self._import(name, members)
        for name in asked_for:
            if importlib.util.find_spec(_package(name)):
                self._import(name, [])
            else:
                print(f"not preloading {name}: it is your own code, or is not installed", file=sys.stderr)
        for variable in per_rank:
            if variable in self._variables:
                reader = self._variables[variable]
                raise ColdStart(f"{reader} reads {variable} as it is imported, and each worker has its own")
        self._take_stock()

    def _import(self, name: str, members: list[str]) -> None:
        try:
            with self._noting_variables(name):
                __import__(name, fromlist=[member for member in members if member != "*"])
        except Exception as error:
            raise ColdStart(f"importing {name} raised {error!r}") from None

    @contextmanager
    def _noting_variables(self, reader: str) -> Iterator[None]:
        kind = type(os.environ)
        original = kind.__getitem__

        def noting(environment: os._Environ[str], name: str) -> str:
            self._variables.setdefault(os.fsdecode(name), reader)
            return original(environment, name)

        setattr(kind, "__getitem__", noting)  # noqa: B010
        try:
            yield
        finally:
            setattr(kind, "__getitem__", original)  # noqa: B010

    def _take_stock(self) -> None:
        paths = sysconfig.get_paths()
        for name in sys.modules.keys() - self._before:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if not isinstance(file, str) or name.startswith("_heeler_"):
                continue
            if "." not in name:
                self._packages[name] = file
            if not (
                file.startswith(paths["stdlib"]) or "/site-packages/" in file or "/dist-packages/" in file
            ):
                self._editable[file] = _modified(file)

    def check_script(self) -> None:
        """Raise ColdStart if the script, as it is now, would have imported something else."""
        for file, modified in self._editable.items():
            if _modified(file) != modified:
                raise ColdStart(f"{file} has changed since it was preloaded")
        self._check_namesakes()
        self._check_early_settings()

    def _check_namesakes(self) -> None:
        folder = _script_folder()
        for entry in os.listdir(folder) if os.access(folder, os.R_OK) else []:
            name = entry.removesuffix(".py")
            own = os.path.join(folder, entry if name != entry else f"{entry}/__init__.py")
            if (
                name in self._packages
                and os.path.isfile(own)
                and not os.path.samefile(own, self._packages[name])
            ):
                raise ColdStart(f"{own} has the name of a preloaded module")

    def _check_early_settings(self) -> None:
        readers = {"torch", *map(_package, self._variables.values())}
        for statement in _script_statements():
            readers -= {_package(name) for name, _ in _imports(statement)}
            if not readers:
                return
            for variable in _variables_set(statement):
                native = variable in _NATIVE_NAMES or variable.startswith(_NATIVE_PREFIXES)
                reader = "torch" if native else _package(self._variables.get(variable, ""))
                if reader in readers:
                    raise ColdStart(
                        f"the script sets {variable} before importing {reader}; export it instead"
                    )


def _variables_set(statement: ast.stmt) -> list[str]:
    """The strings in a statement that changes the environment."""
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return []
    nodes = list(ast.walk(statement))
    names = {getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes}
    stores = any(isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load) for node in nodes)
    if not (
        "putenv" in names or ("environ" in names and (stores or names & {"setdefault", "update", "pop"}))
    ):
        return []
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return texts + [node.arg for node in nodes if isinstance(node, ast.keyword) and node.arg]
