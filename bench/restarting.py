"""How soon a four-rank DDP job trains, at launch and after a rank is killed, and what many restarts cost."""

from __future__ import annotations

import os
import re
import resource
import statistics
import time
from functools import partial
from pathlib import Path

from bench.jobs import WORKERS, Job, start
from bench.results import HEELER, Row, Samples, Trials

WARM = "heeler --warm"
KILLS = 3
KILL_PERIOD_SECONDS = 20
FEW_RESTARTS, MANY_RESTARTS = 300, 3000


def train_until(job: Job, moment: float) -> None:
    while (left := moment - time.monotonic()) > 0:
        time.sleep(min(left, 1))
        job.read_events()


def kill_and_resume(launcher: str) -> Samples:
    with start(launcher, 4, "--max-restarts", KILLS, WORKERS / "ddp.py") as job:
        first = job.await_step().time - job.launched
        restarts = []
        for attempt in range(KILLS):
            train_until(job, time.monotonic() + 1)
            killed = job.kill_rank(1, attempt)
            restarts.append(job.await_step(attempt + 1).time - killed)
        return {"first": [first], "restart": restarts}


def useful_share(launcher: str) -> Samples:
    """For each period, the time of the steps that were kept, as a share of the period."""
    with start(launcher, 4, "--max-restarts", KILLS, WORKERS / "ddp.py") as job:
        began = job.await_step().time
        for attempt in range(KILLS):
            train_until(job, began + attempt * KILL_PERIOD_SECONDS + 2)
            job.kill_rank(1, attempt)
        train_until(job, began + KILLS * KILL_PERIOD_SECONDS)
    steps = [event for event in job.events if event.kind == "step"]
    shares = []
    for number in range(KILLS):
        period = [
            s for s in steps if 0 <= s.time - began - number * KILL_PERIOD_SECONDS < KILL_PERIOD_SECONDS
        ]
        gaps = [b.time - a.time for a, b in zip(period, period[1:]) if a.attempt == b.attempt]
        kept = period[-1].value - period[0].value
        shares.append(100 * kept * statistics.mean(gaps) / KILL_PERIOD_SECONDS)
    return {"useful": shares}


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fail_again_and_again(restarts: int) -> Samples:
    options = "--max-restarts", restarts, "--restart-backoff", 0
    before = children_cpu_seconds()
    with start(HEELER, 1, *options, "--no-python", "false") as job:
        # Until it is reaped, a process shows what it and its descendants wrote.
        os.waitid(os.P_PID, job.process.pid, os.WEXITED | os.WNOWAIT)
        (written,) = re.findall(r"wchar: (\d+)", Path(f"/proc/{job.process.pid}/io").read_text())
        job.await_exit(succeeds=False)
    return {"cpu": [(children_cpu_seconds() - before) / restarts], "written": [int(written) / 1e3 / restarts]}


def restart() -> list[Row]:
    contenders = [WARM, HEELER, "torchrun", "ft_launcher"]
    trials = Trials().run(3, {name: partial(kill_and_resume, name) for name in contenders})
    return [
        Row(
            "A rank's death to the next step, 4 ranks, `--warm`",
            "s",
            trials.samples("restart", WARM),
            75,
            chart_label="Restart, --warm",
            notes=trials.notes,
        ),
        Row("The same without `--warm`", "s", trials.samples("restart"), 10),
        Row(
            "Launch to first step, `--warm`",
            "s",
            trials.samples("first", WARM),
            2,
            chart_label="First step, --warm",
        ),
    ]


def goodput() -> list[Row]:
    trials = Trials().run(1, {name: partial(useful_share, name) for name in [WARM, "torchrun"]})
    title = f"Useful time of a job that is killed every {KILL_PERIOD_SECONDS} s, `--warm`"
    return [Row(title, "%", trials.samples("useful", WARM), bound=95, higher_is_better=True)]


def many_restarts() -> list[Row]:
    """Linear growth is a cost for each restart that does not rise."""
    sizes = (FEW_RESTARTS, MANY_RESTARTS)
    trials = Trials().run(3, {f"{HEELER} {size}": partial(fail_again_and_again, size) for size in sizes})
    rows = []
    for quantity, title, unit in [("cpu", "CPU", "s"), ("written", "Bytes written", "kB")]:
        few, many = (trials.samples(quantity, f"{HEELER} {size}") for size in sizes)
        rows.append(Row(f"{title} for each of {FEW_RESTARTS} restarts", unit, few))
        rows.append(
            Row(f"{title} for each of {MANY_RESTARTS:,} restarts", unit, many, bound=rows[-1].median())
        )
    return rows
