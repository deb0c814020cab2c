"""Prints each public name of a module, and of its classes, as docs/reference/python.md spells it."""

import ast
import dataclasses
import enum
import importlib
import inspect
import signal
import sys

# Users get these from heeler, so their constructors are not public.
MADE_BY_HEELER = {"ErrorKind", "Failure", "Job", "JobFailed", "Kept", "Timeout", "Worker", "World"}


class Spelling(str):
    __repr__ = str.__str__


def spell(default):
    if isinstance(default, signal.Signals):
        return f"signal.{default.name}"
    return "..." if type(default) is object else repr(default).replace("'", '"')


def parameters_of(function):
    parameters = [
        each.replace(
            annotation=each.empty,
            default=each.empty if each.default is each.empty else Spelling(spell(each.default)),
        )
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def settings():
    """`distributed` takes the fields of Settings, which its own signature does not show."""
    from heeler.testing._settings import Settings

    defaults = Settings()
    names = [field.name for field in dataclasses.fields(Settings)]
    return "(" + ", ".join(f"{name}={spell(getattr(defaults, name))}" for name in names) + ")"


def attributes_set_by(function):
    tree = ast.parse("if True:\n" + inspect.getsource(function))
    return {
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


def members_of(kind):
    """Those that heeler adds to what the class inherits from elsewhere."""
    if issubclass(kind, enum.Enum):
        return set(kind.__members__)
    own = [base for base in kind.__mro__ if base.__module__.startswith("heeler")]
    names = {name for base in own for name in (*vars(base), *getattr(base, "__annotations__", ()))}
    if inspect.isfunction(kind.__init__) and not dataclasses.is_dataclass(kind):
        names |= attributes_set_by(kind.__init__)
    inherited = {name for base in kind.__mro__ if base not in own for name in dir(base)}
    return {name for name in names - inherited if not name.startswith("_")}


def entries_of(name, value):
    if name == "distributed":
        yield name + settings()
    elif not inspect.isclass(value):
        yield name + parameters_of(value)
    else:
        yield name if name in MADE_BY_HEELER else name + parameters_of(value.__init__)
        for member in members_of(value):
            method = getattr(value, member, None)
            yield f"{name}.{member}{parameters_of(method) if inspect.isroutine(method) else ''}"


if __name__ == "__main__":
    module = importlib.import_module(sys.argv[1])
    for public in module.__all__:
        print(*entries_of(public, getattr(module, public)), sep="\n")
