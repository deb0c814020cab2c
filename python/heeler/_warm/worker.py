"""Makes a standby of the fork server into what a cold worker would be as its script starts."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any

from . import _native, scout, standby, yielding
from .gate import Gate
from .preload import Preloader, script_folder
from .surroundings import origin
from .telling import Teller

_ROOM = "HEELER_ROOM"
_STOP_PATIENCE_SECONDS = 150


def prepare(preloader: Preloader) -> None:
    """What a standby can do while it waits."""
    standby.seed_generators(None)
    for step in reversed(preloader.steps):
        if step.undoing:  # The hooks must wait for the modules that the script will really get.
            step.conceal()
    preloader.namespaces.add_missing()
    preloader.namespaces.forget_changes()


def become(
    orders: standby.Orders,
    preloader: Preloader,
    teller: Teller,
    settings: dict[str, Any],
    first_modules: set[str],
) -> None:
    pid, folder, cpus = os.getpid(), os.getcwd(), os.sched_getaffinity(0)

    is_unasked = settings["unasked"]
    if is_unasked:
        yielding.swap_oom_score(settings["oom_score"])

    def say(message: str) -> None:
        os.write(2, f"heeler: rank {orders.environment['RANK']} is {message}\n".encode(errors="replace"))

    def start_over(reason: str) -> None:
        if os.getpid() != pid:
            return  # A child of the worker cannot be started again.
        if is_unasked:
            say(f"having the job started again, cold: {reason}. With --cold, every restart is cold")
            teller.tell("", reason)
            _await_restart(orders.environment, settings["job"])
        say(f"starting the script over, cold: {reason}")
        start_cold()

    def start_cold() -> None:
        with suppress(OSError):
            os.chdir(folder)
            os.sched_setaffinity(0, cpus)
        os.execve(sys.executable, orders.arguments, orders.environment)

    # Tools that look from outside, `heeler stacks` among them, find ranks in /proc/PID/environ.
    shown = [
        f"{name}={orders.environment[name]}\0" for name in settings["per_rank"] if name in orders.environment
    ]
    _native.overwrite_variable(_ROOM, os.fsencode("".join(shown)))
    standby.apply_environment(dict(os.environ), orders.environment)
    if len(sys.argv) > 1:
        sys.argv[1:] = orders.arguments[1 - len(sys.argv) :]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[:] = orders.arguments
    send_scout = scout.check if is_unasked else _rehearse
    if reason := _find_obstacle(preloader, first_modules, len(cpus)) or send_scout(preloader):
        if is_unasked:
            teller.tell("", reason)
        else:
            say(f"starting cold: {reason}")
        start_cold()
    standby.connect_to_agent()
    seed = orders.environment.get("HEELER_SEED")
    if seed:
        standby.seed_generators(int(seed))
    Gate(preloader, teller.tell, start_over, drop=teller.tell)


def _rehearse(preloader: Preloader) -> str | None:
    """A restart may take another way than the attempt that the server has learnt from. The gate would notice
    too, only after the script's first output, so the time is spent only on a script that sets variables."""
    is_restart = os.environ["TORCHELASTIC_RESTART_COUNT"] != "0"
    return scout.rehearse(preloader) if is_restart and preloader.has_scripts_variables() else None


def _await_restart(environment: dict[str, str], job: int) -> None:
    """Its peers may have joined a group with this rank, so it cannot start over alone."""
    command = [environment["HEELER_EXECUTABLE"], "restart", "--force", str(job)]
    silenced = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    with suppress(ValueError):  # A handler that only sets a flag would make the stop wait for this rank.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(OSError):
        os.posix_spawn(command[0], command, environment, file_actions=silenced)
        time.sleep(_STOP_PATIENCE_SECONDS)


def _find_obstacle(preloader: Preloader, first_modules: set[str], cpus: int) -> str | None:
    for step in preloader.steps:
        if step.is_native and step.seen.cpus != cpus:
            return "the workers have different numbers of CPUs"
        if reason := step.find_edit():
            return reason
    folder = script_folder() or os.getcwd()
    for entry in os.listdir(folder) if os.access(folder, os.R_OK) else []:
        name = entry.removesuffix(".py")
        own = os.path.join(folder, entry if name != entry else f"{entry}/__init__.py")
        if (
            name not in first_modules
            and origin(name) not in (None, "built-in", "frozen")
            and os.path.isfile(own)
        ):
            return f"{own} has the name of a preloaded module"
    return None
