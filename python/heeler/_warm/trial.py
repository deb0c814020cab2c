"""Tries whether a worker could take an import back and make it again, with the same result."""

from __future__ import annotations

import marshal
import os
from typing import TYPE_CHECKING

from . import surroundings
from .outcomes import read_outcome
from .step import Step
from .surroundings import namespace
from .undoing import Undoing
from .writes import Writes
from .yielding import Yielding

if TYPE_CHECKING:
    from .preload import Preloader


def find_fault(preloader: Preloader, step: Step, undoing: Undoing) -> str | None:
    return _check_kept(step, undoing) or _try_again(preloader, step, undoing)


def _check_kept(step: Step, undoing: Undoing) -> str | None:
    """What would not run a second time must be compiled, and must hold nothing of what would."""
    made_again = {name for name in step.modules if not undoing.is_kept(name)}
    for name, file in step.origins.items():
        if file and not surroundings.is_standard(file) and name not in step.modules:
            return f"it is not the first to import {name}"
    for name in undoing.kept:
        for value in namespace(step.modules[name]).values():
            home = value.__module__ if isinstance(value, type) else namespace(value).get("__name__")
            if home in made_again and not name.startswith(f"{home}."):
                return f"{name} would keep the first {home}"
    return None


def _try_again(preloader: Preloader, step: Step, undoing: Undoing) -> str | None:
    """In a fork, as a worker would."""
    reading, writing = os.pipe()
    server, pid = os.getpid(), os.fork()
    if pid == 0:
        try:
            answer = _repeat(preloader, step, undoing, server)
        except BaseException as error:
            answer = f"raises {error!r}"
        try:
            os.write(writing, marshal.dumps(answer))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as file:
        answer = marshal.loads(file.read() or marshal.dumps("ends the process"))
    os.waitpid(pid, 0)
    if isinstance(answer, str):
        return f"a second import {answer}"
    undoing.leave_alone(answer)
    return None


def _repeat(preloader: Preloader, step: Step, undoing: Undoing, server: int) -> str | list[int]:
    """Return the fault, or with none the changes that are not to be taken back."""

    def begin(name: str) -> None:
        if os.getppid() != server:
            os._exit(0)
        preloader.give_kept(name)
        yielding.rest()

    yielding = Yielding(server)
    judge_writes = Writes().begin()
    with preloader.surrounded(step):
        for earlier in preloader.steps:
            earlier.show()
        step.take_back()
        preloader.kept = dict(undoing.kept)
        surroundings.watch_imports(begin)
        __import__(step.name)
    undoing.leave_alone(unrepeated := undoing.list_unrepeated())
    outcome = read_outcome(list(step.modules))
    other = [name for name, value in step.outcome.items() if outcome.get(name, value) != value]
    if target := undoing.find_remainder() or min(other, default=None):
        return f"leaves {target} otherwise"
    return "prints or writes something" if judge_writes() else unrepeated
