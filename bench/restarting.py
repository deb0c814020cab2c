"""How soon a four-rank DDP job trains, at launch and after a rank is killed."""

from __future__ import annotations

import statistics
import time
from functools import partial

from bench.jobs import WORKERS, Job, start
from bench.results import HEELER, Row, Samples, Trials

WARM = "heeler --warm"
KILLS = 3
KILL_PERIOD_SECONDS = 20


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


def restart() -> list[Row]:
    contenders = [WARM, HEELER, "torchrun", "ft_launcher"]
    trials = Trials().run(3, {name: partial(kill_and_resume, name) for name in contenders})
    return [
        Row(
            "A rank's death to the next step, 4 ranks, `--warm`",
            "s",
            trials.samples("restart", WARM),
            25,
            chart_label="Restart, --warm",
            notes=trials.notes,
        ),
        Row("The same without `--warm`", "s", trials.samples("restart"), 1),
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
