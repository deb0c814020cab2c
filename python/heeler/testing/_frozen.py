"""Ends the ranks that a fault has frozen, once the rest have finished a test in which ranks may die."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

from heeler._job import Job
from heeler.testing import _world

_FREEZING = {"hang", "spin", "stop"}


def declare(world: _world.World) -> None:
    """In a rank, say whether such a fault is aimed at it. Only its page has what `random` drew."""
    hooks = sys.modules.get("_heeler_hooks._native")
    if hooks is not None and any(kind in _FREEZING for _, kind, *_ in hooks.list_faults()):
        _world.write_note(world, "freezes")


def end_if_alone(job: Job, folder: Path) -> None:
    frozen = [pid for rank, pid in enumerate(job.pids) if _world.note_path(folder, "freezes", rank).exists()]
    others = set(job.pids).difference(frozen)
    if not frozen or not others or any(os.path.exists(f"/proc/{pid}") for pid in others):
        return
    with contextlib.suppress(FileNotFoundError):  # The first firing writes the report.
        if all(fault["fired"] for fault in json.loads((folder / "report.json").read_bytes())["faults"]):
            for pid in frozen:
                _kill(job, pid)


def _kill(job: Job, pid: int) -> None:
    """A rank is a grandchild of the job's guardian. Once it has been reaped, its id may be another's."""
    with contextlib.suppress(OSError):
        if _parent_of(_parent_of(pid)) == job.pid:
            os.kill(pid, signal.SIGKILL)


def _parent_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
