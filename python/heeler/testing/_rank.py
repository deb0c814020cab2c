"""A rank's life, from its start to its exit.

The verdict knows `run_rank`, above which the frames are the test runner's, and `_finish`.
The hooks know `_catch`.
"""

from __future__ import annotations

import atexit
import gc
import inspect
import os
import posix
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from heeler import _command, _worker
from heeler.testing import _asking, _coverage, _forking, _frozen, _outcome, _rpc, _runner, _world
from heeler.testing._outcome import Outcome
from heeler.testing._settings import Settings
from heeler.testing._world import World

# Where ranks may die on purpose, this exit code alone ends the job. Tests are unlikely to use it.
FAILURE_CODE = 113


@dataclass(frozen=True)
class Call:
    test: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Plan:
    settings: Settings
    folder: Path
    coverage: Any


def run_rank(worker: _worker.Worker, plan: Plan, load_call: Callable[[], Call]) -> NoReturn:
    """It never returns, since in a fork the rest of the stack would go on to run the suite."""
    code = FAILURE_CODE
    try:
        os.dup2(1, 2)  # One stream keeps the order of lines.
        world = _world.enter(worker, plan.folder)
        _frozen.declare(world)
        measurement = _coverage.start(plan.coverage, _world.note_path(plan.folder, "coverage", world.rank))
        pid = os.getpid()
        outcome = _catch(world, plan.settings, load_call)
        if os.getpid() == pid:
            outcome.coverage = _coverage.stop(measurement)
            outcome.modules = _forking.heavy_modules()
            outcome.children = _outcome.list_children()
            _outcome.save(world, outcome)
        if outcome.status == "passed":
            code = 0
        elif outcome.status == "died" or plan.settings.clean_shutdown:
            code = 1
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            _command.flush_streams()
        finally:
            posix._exit(code)  # coverage.py can patch os._exit, to save over the runner's data.


def _catch(world: World, settings: Settings, load_call: Callable[[], Call]) -> Outcome:
    pid = os.getpid()
    try:
        call = load_call()
        _set_up(world, settings)
        with _runner.adapted(call.args, call.kwargs) as kwargs:
            _call_test(Call(call.test, call.args, kwargs), world)
        if os.getpid() == pid:
            _finish(world, settings)
    except BaseException as error:
        if isinstance(error, SystemExit) and os.getpid() != pid:  # A child that the test forked.
            _command.flush_streams()
            posix._exit(error.code if isinstance(error.code, int) else int(error.code is not None))
        return _outcome.from_exception(world.rank, error, may_die=not settings.clean_shutdown)
    return Outcome(world.rank, "passed")


def _set_up(world: World, settings: Settings) -> None:
    _asking.serve(world)
    if settings.needs_torch:
        import torch.distributed
    if settings.backend is not None:
        torch.distributed.init_process_group(settings.backend, **settings.backend_options)
    if settings.rpc:
        import torch.distributed.rpc

        _rpc.start(world, settings)
    # A rank that left at once would break the set-up of a slower one.
    _world.meet(world, "ready")


def _call_test(call: Call, world: World) -> None:
    args, kwargs = list(call.args), dict(call.kwargs)
    names = list(inspect.signature(call.test).parameters)
    if "world" in names[: len(args)]:
        args.insert(names.index("world"), world)
    elif "world" in names:
        kwargs["world"] = world
    result = call.test(*args, **kwargs)
    if inspect.iscoroutine(result):
        import asyncio

        asyncio.run(result)


def _finish(world: World, settings: Settings) -> None:
    if settings.clean_shutdown:
        _world.meet(world, "finished")
        if settings.rpc and _rpc.is_running():
            _rpc.stop(world, settings.check_leaks)
        _worker.leave_process_group()
    gc.collect()
    _end_helpers()
    atexit._run_exitfuncs()


def _end_helpers() -> None:
    """What multiprocessing does at exit, less its wait for the processes that the test has leaked."""
    util = sys.modules.get("multiprocessing.util")
    if util is None:
        return
    atexit.unregister(util._exit_function)
    util._run_finalizers(0)
    for child in sys.modules["multiprocessing"].active_children():
        if child.daemon:
            child.terminate()
    util._run_finalizers()
