"""What a profile costs, and how well it measures a planted share."""

from __future__ import annotations

import json
import resource
import subprocess
import time
from functools import partial
from typing import Any

from bench.jobs import BIN, WORKERS, Job, start
from bench.results import HEELER, PeerFailed, Row, Samples, Trials

RANKS = 8
RATE = 100
SECONDS = 10
ROUNDS = 3
PLANTED = 0.3
TOLERATED_POINTS = 5


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_together(commands: list[list[Any]]) -> tuple[float, str]:
    """Their CPU time, and the first one's output."""
    before = children_cpu_seconds()
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    try:
        running = [subprocess.Popen([str(word) for word in command], **pipes) for command in commands]
    except OSError as error:
        raise PeerFailed(str(error)) from error
    outputs = [process.communicate()[0] for process in running]
    for process, output in zip(running, outputs):
        if process.returncode != 0:
            raise PeerFailed(output.strip()[-200:])
    return children_cpu_seconds() - before, outputs[0]


def with_heeler(job: Job) -> Samples:
    """Under torchrun, all of heeler's work is in this one command."""
    began = time.monotonic()
    cpu, output = run_together([[BIN / "heeler", "profile", job.process.pid, "--for", SECONDS, "--json"]])
    steps = [event for event in job.read_events() if event.kind == "step" and event.time > began]
    true_share = sum(event.value for event in steps[1:]) / 1e6 / (steps[-1].time - steps[0].time)
    findings = json.loads(output)["findings"]
    found = sum(each["share"] for each in findings if (each["ranks"], each["function"]) == ([1], "augment"))
    return {"cpu": [cpu], "error": [100 * abs(found - true_share)]}


def with_py_spy(job: Job) -> Samples:
    """It takes one process at a time."""
    options = "--nonblocking", "--rate", RATE, "--duration", SECONDS, "--format", "raw"
    commands = [
        [BIN / "py-spy", "record", *options, "--output", job.folder / f"{pid}.txt", "--pid", pid]
        for pid in job.await_ranks()
    ]
    return {"cpu": [run_together(commands)[0]]}


def profile() -> list[Row]:
    with start("torchrun", RANKS, WORKERS / "uneven.py", PLANTED) as job:
        job.await_step()
        trials = Trials().run(
            ROUNDS, {HEELER: partial(with_heeler, job), "py-spy": partial(with_py_spy, job)}
        )
    cost = f"CPU time to profile {RANKS} ranks for {SECONDS} s at {RATE} Hz"
    return [
        Row(cost, "s", trials.samples("cpu"), 5, notes=trials.notes),
        Row(
            f"Error in a planted share of {PLANTED:.0%}",
            "points",
            trials.samples("error"),
            bound=TOLERATED_POINTS,
        ),
    ]
