"""Makes an import in the server, in the surroundings in which a script was seen to make it."""

from __future__ import annotations

import gc
import importlib.machinery
import os
import random
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from types import CodeType
from typing import Any

from . import _native, standby, surroundings, trial
from .exits import noting_exit_handlers
from .loggers import changed_loggers, read_loggers
from .objects import Objects, noting_code
from .outcomes import read_outcome
from .readings import noting_variables
from .spelling import FOLDER, PATH, list_fleeting
from .step import Step, modified
from .surroundings import MISSING, USUAL_PACKAGES, Namespaces, Surroundings, namespace, package_of
from .undoing import Undoing
from .variables import changed_variables, read_variables, set_variables
from .writes import Writes
from .yielding import Yielding

_NOT_SETTINGS = ("/proc/", "/sys/", "/dev/")
_WARNING = 30  # The root logger's first level.


class Unfit(Exception):
    """Why a step cannot stay. Unless it `is_gone`, it has spoilt this process."""

    def __init__(self, step: Step, reason: str, is_gone: bool = False) -> None:
        super().__init__(reason)
        self.step = step
        self.is_gone = is_gone


class _NotAlone(BaseException):
    pass


def script_folder() -> str:
    """What Python is about to put first on sys.path."""
    if sys.argv[0] == "-c":
        return ""
    return os.getcwd() if sys.argv[0] == "-m" else os.path.dirname(os.path.realpath(sys.argv[0]))


def is_beside_script(package: str) -> bool:
    spec = importlib.machinery.PathFinder.find_spec(package, [script_folder() or os.getcwd()])
    return spec is not None and spec.origin is not None


class Preloader:
    def __init__(self, asked_for: list[str], per_rank: list[str], began: int, is_unasked: bool) -> None:
        packages = USUAL_PACKAGES | set(map(package_of, asked_for))
        self.packages = {package for package in packages if not is_beside_script(package)}
        self.steps: list[Step] = []
        self.owners: dict[str, Step] = {}
        self.namespaces = Namespaces()
        self.objects = Objects()
        self.is_unasked = is_unasked
        self.seconds = 0.0  # Of CPU time, in the imports.
        self.kept: dict[str, dict[str, Any]] = {}  # What remains of the steps that were taken back.
        self._per_rank = per_rank
        self._began = began
        self._writes = Writes() if is_unasked else None
        self.yielding = Yielding(os.getpid()) if is_unasked else None

    def hide_all(self) -> None:
        self.namespaces.add_missing()
        for step in reversed(self.steps):
            step.hide()

    def has_scripts_variables(self) -> bool:
        """Whether the script, was seen to set any. Imports do too, and the hooks through putenv."""
        given = {name: value for step in self.steps for name, value in step.variables_set.items()}
        return any(
            given.get(name) != [own, native] and (own == native or step.reads(name))
            for step in self.steps
            for name, (own, native) in step.seen.variables.items()
        )

    def load(self, name: str, seen: Surroundings, is_a_guess: bool = False, is_late: bool = False) -> None:
        """Add a step. If it is a guess, or comes too late for a scout, a worker must be able to repeat it."""
        step = Step(name, Surroundings(**{**vars(seen), "cpus": len(os.sched_getaffinity(0))}), is_a_guess)
        before = set(sys.modules)
        generators = _read_generators()
        loggers, process = read_loggers(), _read_process()
        judge_writes = self._writes.begin() if self._writes else lambda: None
        step.undoing = Undoing() if is_late else None
        recording = _Recording(self, step)
        began = time.thread_time()
        try:
            with self.surrounded(step):
                recording.run()
        except _NotAlone:
            self._discard(step, before)
            return
        except (Exception, SystemExit) as error:
            is_gone = before == set(sys.modules)
            raise Unfit(step, f"importing it raised {error!r}", is_gone) from None
        self.seconds += time.thread_time() - began
        self._take_stock(step, before)
        step.loggers = changed_loggers(loggers, package_of(name), seen.loggers)
        reason = _find_hazard(generators) or self._find_dependence(step) or step.find_difference(seen)
        if reason := reason or judge_writes():
            raise Unfit(step, reason)
        for what, now in _read_process().items() if self._writes else []:
            if now != process[what]:
                raise Unfit(step, f"it changes {what}")
        step.objects = self.objects.add(recording.code, step.modules)
        if step.undoing:
            step.undoing.finish(step.modules)
            step.kept_variables = set().union(*(recording.own_variables[name] for name in step.undoing.kept))
            if reason := trial.find_fault(self, step, step.undoing):
                raise Unfit(step, f"the script has an effect before it, and {reason}")
        self.objects.copy()
        self.steps.append(step)
        self.owners.update(dict.fromkeys(step.modules, step))

    def take_back(self, first: Step) -> None:
        """That step, and the later ones that the script has not come to."""
        for step in reversed(self.steps[self.steps.index(first) :]):
            if step.is_hidden and step.undoing:
                step.take_back()
                self.steps.remove(step)
                self.kept.update(step.undoing.kept)
                for name in step.modules:
                    self.owners.pop(name, None)

    def give_kept(self, name: str) -> dict[str, Any]:
        """Call it as an import begins. Return the modules that it has put in place."""
        parent, _, child = name.rpartition(".")
        if name in self.kept and parent:
            __import__(parent)  # That may ask for it too.
        modules = self.kept.pop(name, {})
        if modules and parent:
            namespace(sys.modules[parent])[child] = modules[name]
        sys.modules.update(modules)
        return modules

    @contextmanager
    def surrounded(self, step: Step) -> Iterator[None]:
        variables, path, folder = read_variables(), sys.path[:], os.getcwd()
        filters = list(warnings.filters)
        collecting = gc.isenabled()
        gc.disable()
        self.hide_all()
        self.namespaces.forget_changes()
        try:
            os.chdir(step.seen.folder)
            sys.path[:] = given_path = step.seen.path + [p for s in self.steps for p in s.paths_added]
            sys.path_importer_cache.clear()
            set_variables(step.seen.variables)
            # With this, asking whether there is a GPU does not initialise CUDA.
            os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
            given = read_variables()
            yield
            step.variables_set = changed_variables(given)
            first = takewhile(
                lambda each: each not in filters, _without_earlier(warnings.filters, self.steps)
            )
            step.filters = list(first)
            step.paths_added = [entry for entry in sys.path if entry not in given_path]
        finally:
            self._note_patches(step)
            for earlier in self.steps:
                earlier.show()
            changed = changed_variables(variables)
            set_variables({name: variables.get(name, [None, None]) for name in changed})
            sys.path[:] = path
            sys.path_importer_cache.clear()
            os.chdir(folder)
            # A collection in a worker would otherwise write to, and so copy, every page of these modules.
            gc.freeze()
            if collecting:
                gc.enable()

    def _note_patches(self, step: Step) -> None:
        restored = {(id(names), name): new for s in step.needs for names, name, _, new in s.bindings}
        for module, names, name, old in self.namespaces.take_changes():
            new = names.get(name, MISSING)
            old = restored.get((id(names), name), old)
            step.patches[f"{module}.{name}"] = surroundings.describe(new)
            is_cached = old is None and surroundings.is_plain(new) and package_of(module) not in self.packages
            if old is not new and (module in self.owners or is_cached):
                step.bindings.append((names, name, old, new))

    def _discard(self, step: Step, before: set[str]) -> None:
        for name in set(sys.modules) - before:
            if package_of(name) == package_of(step.name):
                del sys.modules[name]

    def _take_stock(self, step: Step, before: set[str]) -> None:
        step.at_hand = set(sys.modules)
        new = [name for name in sys.modules if name not in before]
        step.modules = {name: sys.modules[name] for name in new if self._is_to_be_hidden(name, step)}
        step.outcome = read_outcome(list(step.modules))
        for name, module in step.modules.items():
            parent, _, child = name.rpartition(".")
            (step.parts if parent else step.packages).append(name)
            if parent in before and namespace(sys.modules[parent]).get(child) is module:
                step.bindings.append((namespace(sys.modules[parent]), child, MISSING, module))

    def _is_to_be_hidden(self, module: str, step: Step) -> bool:
        """Unasked, so are the dependencies that the script has not imported by then."""
        if package_of(module) in self.packages:
            return True
        file = surroundings.origin(module) or "built-in"
        return self.is_unasked and module not in step.seen.earlier and not surroundings.is_standard(file)

    def _find_dependence(self, step: Step) -> str | None:
        """On something that will be different in the next worker."""
        for name in self._per_rank:
            if step.reads(name):
                return f"it reads {name}, and each worker has its own"
        for name in [] if step.is_a_guess else list_fleeting(step.seen):
            if name in (PATH, FOLDER) or step.reads(name):
                return f"it depends on {name}, for which the script may make up another value at each start"
        for name in step.origins:
            if name == package_of(name) and is_beside_script(name):
                return f"it imports {name}, which is your own code"
        for file, time_ns in step.files.items():
            if time_ns >= self._began:
                return f"it reads {file}, which has been written since the job began"
        return None


class _Recording:
    """Runs a step's import, and notes what that asks for."""

    def __init__(self, preloader: Preloader, step: Step) -> None:
        self._preloader = preloader
        self._step = step
        self._variables: list[str] = []
        self._claimed = 0  # So many of them are in `own_variables`.
        self._importing: list[str] = []
        self.own_variables: dict[str, set[str]] = {}  # By the module whose import was the innermost.
        self.code: list[CodeType] = []

    def run(self) -> None:
        self._step.is_alone = package_of(self._step.name) not in sys.modules
        surroundings.watch_imports(self._begin)
        _native.take_notes(True)
        try:
            following = noting_code(self.code) if self._preloader.is_unasked else nullcontext()
            with (
                noting_variables(self._variables.append),
                noting_exit_handlers(self._step.exit_handlers),
                following,
            ):
                __import__(self._step.name)
        finally:
            self._take_notes(go_on=False)
            surroundings.watch_imports(lambda name: None)
        self._step.variables = set(self._variables)

    def _take_notes(self, go_on: bool = True) -> None:
        for note in _native.take_notes(go_on).split("\0")[:-1]:
            if note.startswith("v"):
                self._variables.append(note[1:])
            elif not note.endswith(".pyc"):
                self._note_file(note[1:])
        for name in self._importing[-1:]:
            self.own_variables.setdefault(name, set()).update(self._variables[self._claimed :])
        self._claimed = len(self._variables)

    def _note_file(self, path: str) -> None:
        if not (surroundings.is_installed(path) or path.startswith(_NOT_SETTINGS) or os.path.isdir(path)):
            self._step.files[os.path.abspath(path)] = modified(path)

    def _need(self, step: Step) -> None:
        if step.is_hidden:
            for earlier in step.needs:
                self._need(earlier)
            step.show()
            self._step.needs.append(step)

    def _begin(self, name: str) -> Callable[[], None] | None:
        if name in self._preloader.owners:
            self._need(self._preloader.owners[name])
        if name in sys.modules:
            return None
        if self._step.is_alone and "." not in name:
            self._check_company(name)
        if self._preloader.yielding:
            self._preloader.yielding.rest()
        self._take_notes()
        first = len(self._variables)
        self._importing.append(name)

        def end() -> None:
            self._take_notes()
            self._importing.pop()
            self._step.variables_by_module[name] = set(self._variables[first:])
            file = self._step.origins[name] = surroundings.origin(name)
            self._preloader.namespaces.add(name)
            if file and not surroundings.is_standard(file):
                self._note_file(file)
                if "." not in name:  # An upgrade replaces this one too.
                    self._step.files[file] = modified(file)
                if file.endswith(".so"):
                    self._step.is_native = True
                    self._step.is_alone = False

        return end

    def _check_company(self, package: str) -> None:
        spec = importlib.machinery.PathFinder.find_spec(package)
        if spec is None or surroundings.is_standard(spec.origin or ""):
            return
        if package != package_of(self._step.name) or _has_native_code(spec):
            self._step.is_alone = False
            if self._step.is_a_guess:
                raise _NotAlone


def _without_earlier(filters: Iterable[object], steps: list[Step]) -> list[object]:
    return [each for each in filters if not any(each in step.filters for step in steps)]


def _has_native_code(spec: importlib.machinery.ModuleSpec) -> bool:
    folders = spec.submodule_search_locations or []
    files = (file for folder in folders for _, _, names in os.walk(folder) for file in names)
    return (spec.origin or "").endswith(".so") or any(file.endswith(".so") for file in files)


def _read_generators() -> dict[str, object]:
    states: dict[str, object] = {"random": random.getstate()}
    if "numpy.random" in sys.modules:
        states["numpy.random"] = str(sys.modules["numpy.random"].get_state())
    if "torch.random" in sys.modules:
        states["torch"] = sys.modules["torch"].get_rng_state().tolist()
    return states


def _read_process() -> dict[str, object]:
    """What ranks must not share, and what the script may set or look at before the import."""
    links = {os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")}
    root = getattr(sys.modules.get("logging"), "root", None)
    umask = os.umask(0o077)
    os.umask(umask)
    with open("/proc/self/limits") as limits:
        return {
            # Asking NVML for the GPUs leaves their devices open, and is made to be done before a fork.
            "the open files": {link for link in links if not link.startswith("/dev/nvidia")},
            "a signal's handler": [signal.getsignal(number) for number in signal.valid_signals()],
            "a resource limit": limits.read(),
            "the umask": umask,
            "the root logger": (root.level, root.handlers[:]) if root else (_WARNING, []),
        }


def _find_hazard(generators: dict[str, object]) -> str | None:
    for name, state in _read_generators().items():
        if generators.get(name, state) != state:
            return f"it seeds or draws from the generator of {name}"
    if standby.touched_gpu():
        return "it has initialised CUDA, which does not survive a fork"
    # OpenBLAS ends its threads at a fork, and starts them again when they are needed.
    if len(os.listdir("/proc/self/task")) > 1 and threading.active_count() == 1:
        child = os.fork()
        if child == 0:
            os._exit(0)
        os.waitpid(child, 0)
    extra = len(os.listdir("/proc/self/task")) - 1
    return f"it has started {extra} thread{'s' * (extra > 1)}, which a fork loses" if extra else None
