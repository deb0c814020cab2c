"""How fast log lines and store operations pass through the launcher."""

from __future__ import annotations

import tempfile
import time
from functools import partial
from pathlib import Path

from bench.jobs import SAY_STARTED, compile_worker, start
from bench.results import HEELER, Row, Samples, Trials

RANKS = 4
LINES = 250_000
LINE = "step 1412 loss 2.3026 lr 3.0e-04 grad_norm 0.9871 tokens/s 152000"
PRINTER = f'{SAY_STARTED}; yes "{LINE}" | head -n {LINES}'


def tee(launcher: str) -> Samples:
    """From the first rank's start until the console, which is a file, has every line."""
    with start(launcher, RANKS, "--tee", 3, "--log-dir", "logs", "--no-python", "sh", "-c", PRINTER) as job:
        job.await_event(lambda event: True)
        began = time.monotonic()
        console = job.folder / "stdout"
        size = RANKS * LINES * len(f"[default0]:{LINE}\n")
        while console.stat().st_size < size and job.process.poll() is None:
            time.sleep(0.002)
        seconds = time.monotonic() - began
        job.await_exit()
        if console.read_bytes().count(f"{LINE}\n".encode()) != RANKS * LINES:
            raise job.failure("lines were lost")
        return {"rate": [RANKS * LINES / seconds]}


def logs() -> list[Row]:
    trials = Trials().run(5, {name: partial(tee, name) for name in (HEELER, "torchrun")})
    samples = trials.samples("rate")
    return [Row("Log lines through `--tee`", "/s", samples, 5, higher_is_better=True, notes=trials.notes)]


def load_store(launcher: str, program: Path) -> Samples:
    with start(launcher, 1, "--no-python", program, shared_store=True) as job:
        job.await_exit()
        return {"rate": [float((job.folder / "stdout").read_text())]}


def store() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        program = compile_worker("store_load", Path(folder))
        contenders = {HEELER: HEELER, "PyTorch's server": "torchrun"}
        trials = Trials().run(5, {name: partial(load_store, by, program) for name, by in contenders.items()})
    samples = trials.samples("rate")
    return [Row("Store operations, 64 clients", "/s", samples, 1, higher_is_better=True, notes=trials.notes)]
