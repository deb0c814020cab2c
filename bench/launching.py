"""The launcher's own cost: to start ranks, to hold them, and to end them."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

from bench.jobs import BIN, SAY_STARTED, WORKERS, Job, resident_megabytes, signal_all, start
from bench.results import HEELER, PeerFailed, Row, Samples, Trials

CONTENDERS = [HEELER, "torchrun", "ft_launcher"]
SLEEPER = ["--no-python", "sh", "-c", f"{SAY_STARTED}; exec sleep 3600"]
BARE = "SIGKILL alone"
SIZES = [8, 80, 800]


def launch_and_reap(launcher: str, ranks: int = 8) -> Samples:
    with start(launcher, ranks, "--no-python", "true") as job:
        return {"launch": [job.await_exit() - job.launched]}


def time_to_empty_tree(job: Job) -> float:
    killed = job.kill_rank(1)
    ended = job.await_exit(succeeds=False)
    while job.processes():
        ended = time.monotonic()
    return ended - killed


def hold_and_end(launcher: str, ranks: int, *worker: object, trains: bool = False) -> Samples:
    with start(launcher, ranks, *(["--grace", 0] if launcher == HEELER else []), *worker) as job:
        job.await_ranks()
        if trains:
            job.await_step()
        time.sleep(1)
        return {"memory": [resident_megabytes(job.own_processes())], "end": [time_to_empty_tree(job)]}


def kill_unsupervised(ranks: int, *worker: object) -> Samples:
    """The kernel's own time to end the ranks, with the launcher stopped."""
    with start(HEELER, ranks, *worker) as job, contextlib.ExitStack() as stack:
        job.await_step()
        time.sleep(1)
        endings = [stack.enter_context(open(os.pidfd_open(pid))) for pid in job.await_ranks()]
        signal_all(job.own_processes(), signal.SIGSTOP)
        killed = signal_all(job.await_ranks(), signal.SIGKILL)
        for ending in endings:
            select.select([ending], [], [])
        return {"end": [time.monotonic() - killed]}


def launch() -> list[Row]:
    trials = Trials().run(5, {name: partial(launch_and_reap, name) for name in CONTENDERS})
    title = "Launch and reap 8 ranks of `true`"
    return [Row(title, "s", trials.samples("launch"), 100, chart_label="Launch 8 ranks", notes=trials.notes)]


def run_to_end(command: list[str], folder: str) -> Samples:
    environment = {**os.environ, "TMPDIR": folder, "XDG_STATE_HOME": folder}
    launched = time.monotonic()
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, env=environment, check=False
    )
    elapsed = time.monotonic() - launched
    if done.returncode != 0:
        raise PeerFailed(f"exit code {done.returncode}: {done.stderr.decode(errors='replace').strip()}")
    return {"launch": [elapsed]}


def added_by_watch(title: str, command: list[str]) -> Row:
    """Each sample is the difference within one round, whose two runs meet the same machine."""
    commands = {HEELER: [str(BIN / "heeler"), "watch", "--", *command], "alone": command}
    with tempfile.TemporaryDirectory() as folder:
        contenders = {name: partial(run_to_end, words, folder) for name, words in commands.items()}
        Trials().run(1, contenders)  # fills the caches
        samples = Trials().run(41, contenders).samples("launch")
    added = [watched - alone for watched, alone in zip(samples[HEELER], samples["alone"])]
    beside = {"without heeler": statistics.median(samples["alone"])}
    return Row(f"Time that `watch` adds to {title}", "s", {HEELER: added}, bound=0.02, beside=beside)


def watch() -> list[Row]:
    return [
        added_by_watch("`true`", ["true"]),
        added_by_watch("a Python that starts and exits", [sys.executable, "-c", "pass"]),
    ]


def teardown() -> list[Row]:
    idle = Trials().run(5, {n: partial(hold_and_end, n, 8, WORKERS / "idle.py") for n in CONTENDERS})
    ending = {n: partial(hold_and_end, n, 8, WORKERS / "ddp.py", trains=True) for n in CONTENDERS[:2]}
    ddp = Trials().run(3, {**ending, BARE: partial(kill_unsupervised, 8, WORKERS / "ddp.py")})
    title = "A rank's death to an empty tree, 8 {} ranks, `--grace 0`, verdict included"
    return [
        Row(title.format("Python"), "s", idle.samples("end"), 10, chart_label="End 8 idle ranks"),
        Row(
            title.format("DDP"),
            "s",
            ddp.samples("end"),
            bound=1.1 * statistics.median(ddp.samples("end")[BARE]),
            chart_label="End 8 DDP ranks",
            notes=idle.notes,
        ),
        Row("Memory of the launcher's own processes, 8 ranks", "MB", ddp.samples("memory"), bound=5),
    ]


def growth() -> list[Row]:
    """Linear growth is a cost for each rank that does not rise."""
    trials = Trials().run(
        3,
        {
            f"{HEELER} {ranks}": partial(
                lambda n: {**launch_and_reap(HEELER, n), **hold_and_end(HEELER, n, *SLEEPER)}, ranks
            )
            for ranks in SIZES
        },
    )
    rows = []
    for quantity, title, unit in [
        ("launch", "Launch and reap", "s"),
        ("end", "Death to an empty tree", "s"),
        ("memory", "Memory", "MB"),
    ]:
        smallest = Row("", unit, trials.samples(quantity, f"{HEELER} {SIZES[0]}")).median()
        for ranks in SIZES:
            linear = None if ranks == SIZES[0] else smallest * ranks / SIZES[0]
            samples = trials.samples(quantity, f"{HEELER} {ranks}")
            rows.append(Row(f"{title}, {ranks} ranks", unit, samples, bound=linear))
    return rows
