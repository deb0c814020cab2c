"""Reads the job's own code for what could make a warm restart differ from a cold one.

A restart takes branches that the first attempt did not, so what the ranks were seen to do is not enough. A
statement passes if it is sure to run at each start, and with the same values.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from .installation import list_installed
from .step import Step, modified
from .surroundings import (
    USUAL_PACKAGES,
    Surroundings,
    is_installed,
    is_looked_up_late,
    is_standard,
    package_of,
)

_MOST_BYTES = 8 << 20
_EDITED = "has changed since the job began"
_ENVIRONMENTS = ("os.environ", "os.environb")
_READERS = {"get", "copy", "items", "keys", "values", "index", "count"}
_SETTERS = {"os.putenv", "os.unsetenv"}
_MOVERS = {"os.chdir", "os.fchdir", "contextlib.chdir", "site.addsitedir"}
_SIGN_OF_SETTING = re.compile(rb"\b(environb?|putenv|unsetenv|f?chdir|addsitedir|sys\.path)\b")
_MUTATORS = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "setdefault", "update"}
_IS_MAIN = "__name__ == '__main__'"
_NO_BRANCHES = {_IS_MAIN, "TYPE_CHECKING", "typing.TYPE_CHECKING"}
_NEVER_SAFE = {
    "exec",
    "importlib.reload",
    "os.sched_setaffinity",
    "sys.addaudithook",
    "sys.meta_path",
    "sys.modules",
    "sys.path_hooks",
    "torch.set_default_device",
    "torch.set_default_dtype",
    "torch.set_default_tensor_type",
    "unittest.mock.patch",
}
# Switches that are made to be set after the import.
_SETTINGS = ("torch.backends.", "torch._dynamo.config.", "torch._inductor.config.")
_STEADY_NAMES = {"__file__", "os.getcwd", "os.pardir", "os.pathsep", "os.sep", "pathlib.Path", "str"}
_STEADY_NAMES |= {f"os.path.{name}" for name in ("abspath", "dirname", "expanduser", "join", "realpath")}
_STEADY_ATTRIBUTES = {"absolute", "as_posix", "parent", "parents", "resolve"}


class Departure(NamedTuple):
    where: str
    what: str
    variable: str | None = None  # It matters only to an import that reads this,
    package: str | None = None  # or that could have used this.
    is_of_settings: bool = False  # It is about variables, sys.path or the working folder.

    def matters_to(self, step: Step | None) -> bool:
        """With no step: whether it matters to any."""
        if self.variable is not None:
            return step is not None and step.reads(self.variable)
        return self.package is None or (step is not None and self.package in step.at_hand)


class OwnCode:
    def __init__(self) -> None:
        self._times: dict[str, int] = {}
        self._departures: list[Departure] = []
        self._bytes = 0
        # Packages and files that it imports, and whether it does so anywhere but in a branch.
        self._is_always_imported: dict[str, bool] = {}
        self._path: list[str] = []
        self._installed: list[str] = []

    def read(self, seen: Surroundings) -> None:
        """The modules that had run by then, and those beside them that they may import at another start."""
        folders = [os.path.join(seen.folder, entry) for entry in seen.path]
        if not self._path:
            self._path, self._installed = folders, list_installed(folders)
        folders = [folder for folder in folders if not is_installed(os.path.join(folder, ""))]
        new = [file for file in seen.code if file not in self._times]
        unread = [(file, True) for file in new]
        for file, has_run in unread:
            if file not in self._times:
                self._times[file] = modified(file)
                if self._times[file] >= seen.began:
                    self._departures.append(Departure(file, _EDITED))
                imported = self._read_file(file, has_run)
                for module, is_always in imported.items():
                    files = list(_find_files(module, os.path.dirname(file), folders))
                    unread += [(other, False) for other in files]
                    for each in (package_of(module), *files):
                        self._is_always_imported[each] = is_always or self._is_always_imported.get(
                            each, False
                        )
        for file in filter(self.is_in_a_branch, new):
            self._read_file(file, has_run=False)

    def is_in_a_branch(self, package_or_file: str) -> bool:
        """Then another rank or attempt may import it at another point, or not at all."""
        return not self._is_always_imported.get(package_or_file, True)

    def _read_file(self, file: str, has_run: bool) -> dict[str, bool]:
        try:
            self._bytes += os.path.getsize(file)
            if self._bytes > _MOST_BYTES:
                raise ValueError("there is too much of it")
            with open(file, "rb") as source:
                module = _Module(ast.parse(source.read()), has_run)
            self._departures += [each._replace(where=f"{file}:{each.where}") for each in module.departures()]
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            self._departures.append(Departure(file, f"cannot be read: {error}"))
            return {}
        return module.imported

    def find_objection(self, steps: list[Step]) -> str | None:
        for file, time in self._times.items():
            if modified(file) != time:
                return f"{file} {_EDITED}"
        for changed in sorted({*list_installed(self._path)} ^ {*self._installed}):
            return f"{changed} {_EDITED}"
        for departure in self._departures:
            if any(departure.matters_to(step) for step in (None, *steps)):
                return f"{departure.where} {departure.what}"
        return None


class Libraries:
    """Installed code that has run before an import, and so may set it up otherwise at another start."""

    def __init__(self) -> None:
        self._departures: dict[str, list[Departure]] = {}

    def find_objection(self, seen: Surroundings, step: Step | None) -> str | None:
        for module, (file, _) in seen.earlier.items():
            is_library = file and file.endswith(".py") and is_installed(file) and not is_standard(file)
            if file and is_library and package_of(module) not in {*USUAL_PACKAGES, "heeler", "_heeler_hooks"}:
                if file not in self._departures:
                    self._departures[file] = _read_library(file)
                for departure in self._departures[file]:
                    if departure.matters_to(step):
                        return f"{file}:{departure.where} {departure.what}"
        return None


def _read_library(file: str) -> list[Departure]:
    try:
        with open(file, "rb") as opened:
            source = opened.read()
        found = _Module(ast.parse(source), True).departures() if _SIGN_OF_SETTING.search(source) else ()
        return [departure for departure in found if departure.is_of_settings]
    except (OSError, SyntaxError, ValueError, RecursionError) as error:
        return [Departure("0", f"cannot be read: {error}")]


def _find_files(module: str, own_folder: str, folders: list[str]) -> Iterator[str]:
    name = module.lstrip(".")
    level = len(module) - len(name)
    for stem in [os.path.normpath(own_folder + "/.." * (level - 1))] if level else folders:
        for part in name.split("."):
            stem = os.path.join(stem, part)
            yield from filter(os.path.isfile, (f"{stem}.py", f"{stem}/__init__.py"))


class _Module:
    def __init__(self, tree: ast.Module, has_run: bool) -> None:
        self._nodes = list(ast.walk(tree))
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        self._sure = set(_list_sure(tree.body)) if has_run else set()
        self._heavy_imports: dict[str, ast.stmt] = {}  # The first of each package.
        self._aliases: dict[str, str] = {}
        self._bindings: dict[str, list[ast.AST]] = {}
        self.imported: dict[str, bool] = {}  # And whether outside any branch.
        for node in self._nodes:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._note_import(node)
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self._bindings.setdefault(node.id, []).append(self._parents[node])

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        prefix = ""
        if isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
        is_always = not self._is_in_a_branch(node)
        for alias in node.names:
            if (package := package_of(prefix + alias.name)) in USUAL_PACKAGES:
                first = self._heavy_imports.get(package, node)
                self._heavy_imports[package] = min(first, node, key=lambda each: each.lineno)
            self.imported[prefix + alias.name] = is_always or self.imported.get(prefix + alias.name, False)
            if alias.name == "*" and prefix in ("os.", "sys."):
                self._aliases.update({name: prefix + name for name in dir(__import__(prefix[:-1]))})
            bound = alias.name if alias.asname else package_of(alias.name)
            self._aliases[alias.asname or bound] = prefix + bound

    def _name_of(self, node: ast.AST | None) -> str:
        """As `os.path.join`, however it was imported; empty for what is no chain of names."""
        if isinstance(node, ast.Attribute):
            owner = self._name_of(node.value)
            return owner and f"{owner}.{node.attr}"
        return self._aliases.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _lineage(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def _is_in_a_branch(self, node: ast.AST) -> bool:
        tests = (ast.unparse(each.test) for each in self._lineage(node) if isinstance(each, ast.If))
        return not _NO_BRANCHES.issuperset(tests)

    def _may_prepare_an_import(self, node: ast.AST) -> bool:
        """A call in a branch just before one. The effect of other calls shows in the first attempt."""
        if not (isinstance(node, ast.Call) and isinstance(self._parents[node], ast.Expr)):
            return False
        later = {self._parents[each] for each in self._heavy_imports.values() if each.lineno > node.lineno}
        for around in self._lineage(node) if later else ():
            if around in later:
                return self._is_in_a_branch(node)
            if isinstance(around, (ast.FunctionDef, ast.AsyncFunctionDef)):
                break
        return False

    def _is_steady(self, node: ast.AST) -> bool:
        if isinstance(node, (ast.Name, ast.Attribute)):
            name = self._name_of(node)
            if name in _STEADY_NAMES or name.startswith((*_ENVIRONMENTS, "sys.path", *_SETTERS, *_MOVERS)):
                return name in _STEADY_NAMES or not self._is_read(node)
        if isinstance(node, ast.Attribute):
            return node.attr in _STEADY_ATTRIBUTES and self._is_steady(node.value)
        if isinstance(node, ast.Name):
            binding, *others = self._bindings.get(node.id) or [node]
            is_once = binding in self._sure and not others
            return is_once and isinstance(binding, ast.Assign) and self._is_steady(binding.value)
        return all(map(self._is_steady, ast.iter_child_nodes(node)))

    def _is_read(self, node: ast.AST) -> bool:
        """Whether the statement uses its value, and does not only call it or store into it."""
        user = self._parents[node]
        if isinstance(user, ast.Call):
            return user.func is not node or not isinstance(self._parents[user], ast.Expr)
        return isinstance(getattr(user if isinstance(user, ast.Subscript) else node, "ctx", None), ast.Load)

    def _is_always_alike(self, node: ast.AST) -> bool:
        statement = next(each for each in self._lineage(node) if isinstance(each, ast.stmt))
        # `if X not in sys.path: sys.path.insert(0, X)` depends on nothing else.
        guard = self._parents[statement]
        if isinstance(guard, ast.If) and guard in self._sure and isinstance(guard.test, ast.Compare):
            test = guard.test
            if self._name_of(test.comparators[0]) == "sys.path" and self._is_steady(test.left):
                return self._is_steady(statement)
        return statement in self._sure and self._is_steady(statement)

    def departures(self) -> Iterator[Departure]:
        for node in self._nodes:
            where = str(getattr(node, "lineno", 0))
            name = self._name_of(node)
            if name in _ENVIRONMENTS or name in _SETTERS:
                for variable in self._list_variables_set(node):
                    what = f"may set {variable or 'any variable'} otherwise at a restart"
                    yield Departure(where, what, variable=variable, is_of_settings=True)
            elif name in _MOVERS or (name == "sys.path" and self._is_changed(node)):
                if not self._is_always_alike(node):
                    yield Departure(where, f"may use {name} otherwise at a restart", is_of_settings=True)
            elif (name in _NEVER_SAFE or name == "hash") and not self._is_harmless(name, node):
                yield Departure(where, f"uses {name}, and so could tell a warm start from a cold one")
            elif target := self._find_patched(node):
                yield Departure(where, f"changes {target}", package=package_of(target))

    def _is_changed(self, node: ast.AST) -> bool:
        """Of a list or a mapping. It may also be changed under a new name."""
        user = self._parents[node]
        if isinstance(user, ast.Attribute):
            return user.attr not in _READERS
        if isinstance(user, ast.Subscript):
            return not isinstance(user.ctx, ast.Load)
        return isinstance(user, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr))

    def _list_variables_set(self, node: ast.AST) -> list[str | None]:
        """None stands for one that the code does not spell out."""
        user = self._parents[node]
        is_setter = self._name_of(node) in _SETTERS
        if not (is_setter or self._is_changed(node)) or self._is_always_alike(node):
            return []
        call = user if is_setter else self._parents.get(user)
        keys: list[object] = [None]
        if isinstance(user, ast.Subscript):
            keys = [user.slice]
        elif isinstance(call, ast.Call) and (call.args or call.keywords):
            keys = [ast.Constant(keyword.arg) for keyword in call.keywords]
            for first in call.args[:1]:
                keys += first.keys if isinstance(first, ast.Dict) else [first]
        values = [key.value if isinstance(key, ast.Constant) else None for key in keys]
        return [value if isinstance(value, str) else None for value in values]

    def _is_harmless(self, name: str, node: ast.AST) -> bool:
        user = self._parents[node]
        if name == "hash":  # The ranks of a node would share a seed.
            is_for_a_key = any(getattr(each, "name", "") == "__hash__" for each in self._lineage(node))
            is_fixed = os.environ.get("PYTHONHASHSEED", "").isdecimal()
            return name in self._bindings or is_for_a_key or is_fixed
        is_own_entry = isinstance(user, ast.Subscript) and self._name_of(user.slice) == "__name__"
        return name == "sys.modules" and is_own_entry

    def _is_mutation(self, method: ast.Attribute) -> bool:
        """As `module.registry.add(x)`, and not as `os.remove(x)` or `y = torch.ops.aten.add(x)`."""
        call = self._parents[method]
        is_for_its_effect = isinstance(call, ast.Call) and isinstance(self._parents[call], ast.Expr)
        return method.attr in _MUTATORS and is_for_its_effect and "." in self._name_of(method.value)

    def _find_patched(self, node: ast.AST) -> str | None:
        """What it changes inside something imported."""
        changed: ast.AST
        if isinstance(node, ast.Call) and self._name_of(node.func) in ("setattr", "delattr") and node.args:
            changed = node.args[0]
        elif isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
            changed = node
        elif isinstance(node, ast.Attribute) and self._is_mutation(node):
            changed = node.value
        elif isinstance(node, ast.Call) and self._may_prepare_an_import(node):
            changed = node.func
        else:
            return None
        while isinstance(changed, ast.Subscript):
            changed = changed.value
        root = changed
        while isinstance(root, (ast.Attribute, ast.Subscript)):
            root = root.value
        if not isinstance(root, ast.Name) or root.id not in self._aliases:
            return None
        name = self._name_of(changed) or self._name_of(root)
        is_judged_elsewhere = name in _ENVIRONMENTS or is_looked_up_late(name)
        return None if is_judged_elsewhere or name.startswith(_SETTINGS) else name


def _list_sure(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == _IS_MAIN:
            yield from _list_sure(statement.body)
