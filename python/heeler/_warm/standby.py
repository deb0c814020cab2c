"""A forked process's way from waiting to being a rank. src/page/standby_orders.h has the protocol."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Container
from types import ModuleType
from typing import NamedTuple

from . import _native

_HOOKS = "_heeler_hooks"
_HOOKS_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_hooks")


class Orders(NamedTuple):
    arguments: list[str]
    environment: dict[str, str]


def await_orders(socket: int) -> Orders:
    """Return once the agent has made this process a rank. If it never does, the process exits."""
    with open(_native.await_orders(socket), "rb") as file:
        count, *strings = os.fsdecode(file.read()).split("\0")[:-1]
    variables = (entry.partition("=") for entry in strings[int(count) :])
    _correct_thread_id()
    return Orders(strings[: int(count)], {name: value for name, _, value in variables if name})


def _correct_thread_id() -> None:
    """Older Pythons keep the parent's after a fork."""
    if "threading" in sys.modules:
        sys.modules["threading"].main_thread()._native_id = os.getpid()


def apply_environment(before: dict[str, str], after: dict[str, str]) -> None:
    """Make the changes from `before` to `after`, and keep what imports have set since."""
    for name in before.keys() - after.keys():
        os.environ.pop(name, None)
    os.environ.update({name: value for name, value in after.items() if before.get(name) != value})


def seed_generators(seed: int | None) -> None:
    """Start the generators that have been imported from the seed, or afresh: a fork copies their state."""
    if "random" in sys.modules:
        sys.modules["random"].seed(None if seed is None else seed % 2**64)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(None if seed is None else seed % 2**32)
    if "torch" in sys.modules and seed is None:
        sys.modules["torch"].default_generator.seed()
    elif "torch" in sys.modules and seed is not None:
        sys.modules["torch"].manual_seed(seed % 2**64)


def load_hooks() -> ModuleType:
    if _HOOKS not in sys.modules:
        spec = importlib.util.spec_from_file_location(_HOOKS, os.path.join(_HOOKS_FOLDER, "__init__.py"))
        if spec is None or spec.loader is None:
            raise ImportError(f"heeler's hooks are missing from {_HOOKS_FOLDER}")
        sys.modules[_HOOKS] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_HOOKS])
    return sys.modules[_HOOKS]


def import_hooks() -> None:
    """Import all of the hooks without starting them, to spare each fork the time."""
    load_hooks()
    for name in os.listdir(_HOOKS_FOLDER):
        if name.endswith(".py") and not name.startswith("_"):
            importlib.import_module(f"{_HOOKS}.{name[:-3]}")


def connect_to_agent() -> None:
    """Point the library and the hooks at the page that the environment now names."""
    if "heeler._native" in sys.modules:
        sys.modules["heeler._native"].reattach()
    # The launcher names its executable only to workers that are to have hooks.
    if "HEELER_EXECUTABLE" not in os.environ:
        return
    try:
        load_hooks().start()
    except Exception as error:
        sys.stderr.write(f"heeler: the hooks are off in this process: {error!r}\n")


def note_imported(modules: Container[str]) -> None:
    """Give the hooks the modules that have come into sys.modules without being loaded."""
    if patching := sys.modules.get(f"{_HOOKS}.patching"):
        for name in filter(modules.__contains__, list(patching._waiting)):
            for hook in patching._waiting.pop(name, ()):
                patching.attempt(hook, sys.modules[name])


def touched_gpu() -> bool:
    """Whether CUDA or HIP has been initialised here, after which a forked child cannot use it."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        return True
    # The driver can be initialised without torch knowing, by is_available() for one.
    opened = {os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")}
    return not opened.isdisjoint({"/dev/nvidia-uvm", "/dev/kfd"})
