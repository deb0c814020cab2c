"""What supervision costs a healthy job."""

from __future__ import annotations

import json
import statistics
import tempfile
import threading
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import heeler
from bench.jobs import ROOT, WORKERS, Job, compile_worker, process_cpu_seconds, start, thread_cpu_seconds
from bench.results import HEELER, Row, Samples

# With this batch a step is about 10 ms of computing, and never sleeps.
COMPUTING = [WORKERS / "ddp.py", "--batch", 4096, "--pause", 0, "--save-every", 0]
CPU_SECONDS = 5
ROUNDS = 3


def cpu_share(job: Job, cpu_seconds: Callable[[], float]) -> float:
    before, began = cpu_seconds(), time.monotonic()
    time.sleep(CPU_SECONDS)
    job.read_events()
    return 100 * (cpu_seconds() - before) / (time.monotonic() - began)


def hooks_share(job: Job) -> float:
    threads = Path(f"/proc/{job.pid_of(0)}/task").iterdir()
    hooks = [each for each in threads if "heeler" in (each / "comm").read_text()]
    return cpu_share(job, lambda: sum(map(thread_cpu_seconds, hooks)))


def launcher_share(job: Job) -> float:
    pids = job.own_processes()
    return cpu_share(job, lambda: sum(map(process_cpu_seconds, pids)))


def steps() -> list[Row]:
    """Two runs differ by far more than is being measured, so each of heeler's costs is timed by itself."""
    with start(HEELER, 2, *COMPUTING) as job:
        job.await_event(lambda event: event.kind == "step" and event.value >= 100)
        known = len(job.events)
        thread = [hooks_share(job) for _ in range(ROUNDS)]
        times = [event.time for event in job.events[known:]]
    step = statistics.median(later - earlier for earlier, later in zip(times, times[1:]))
    with start(HEELER, 1, WORKERS / "hooked_step.py", ROUNDS) as job:
        job.await_exit()
        figures = json.loads((job.folder / "stdout").read_text())
    parts = {
        "the hooks' calls": [100 * seconds / step for seconds in figures["calls"]],
        "looking for NaN": [100 * share for share in figures["looks"]],
        "the hooks' thread": thread,
    }
    beside = {name: statistics.median(shares) for name, shares in parts.items()}
    added = [sum(shares) for shares in zip(*parts.values())]
    return [
        Row("Step time of a DDP job, 2 ranks, hooks on", "s", {HEELER: [step]}),
        Row("The hooks' calls in that step", "s", {HEELER: figures["calls"]}),
        Row("Time added to that step", "%", {HEELER: added}, bound=0.2, beside=beside),
    ]


def cpu() -> list[Row]:
    own: Samples = {}
    for name in (HEELER, "torchrun"):
        with start(name, 4, WORKERS / "ddp.py") as job:
            job.await_event(lambda event: event.kind == "step" and event.value >= 100)
            own[name] = [launcher_share(job) for _ in range(3)]
            if name == HEELER:
                hooks = [hooks_share(job) for _ in range(3)]
    return [
        Row("CPU of the launcher's processes while a job runs, of one core", "%", own, bound=0.1),
        Row("CPU of the hooks' thread in a rank, of one core", "%", {HEELER: hooks}, bound=0.05),
    ]


def beat() -> list[Row]:
    library = next(Path(heeler.__file__).parent.rglob("libheeler.so*"))
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"-I{ROOT / 'include'}", str(library), f"-Wl,-rpath,{library.parent}"]
        program = compile_worker("beat", Path(folder), *flags)
        with start(HEELER, 1, "--no-python", program) as job:
            job.await_exit()
            from_c = [float(line) for line in (job.folder / "stdout").read_text().split()]
    calls = {HEELER: heeler.beat, "threading.Event.set": threading.Event().set}
    from_python: Samples = {name: [] for name in calls}
    for _ in range(9):
        for name, call in calls.items():
            from_python[name].append(timeit.timeit(call, number=200_000) / 200_000)
    return [
        Row("A beat from C", "s", {HEELER: from_c}, bound=10e-9),
        Row("A beat from Python", "s", from_python, 5),
    ]


def landmarks() -> list[Row]:
    with start(HEELER, 1, WORKERS / "landmarks.py") as job:
        job.await_exit()
        figures = json.loads((job.folder / "stdout").read_text())
    return [
        Row("Following a rank's route, for each step", "s", {HEELER: figures["step"]}, bound=20e-6),
        Row(
            "Following a rank's route, for each collective", "s", {HEELER: figures["collective"]}, bound=2e-6
        ),
    ]
