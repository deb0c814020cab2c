"""A pytest suite of three-rank tests, on heeler.testing and on torch.multiprocessing.spawn."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.results import HEELER, PeerFailed, Row, Samples, Trials

TESTS = 30
ROUNDS = 2
BODY = """
import pytest
import torch
import torch.distributed as dist

def body(rank, number):
    total = torch.tensor([rank + number])
    dist.all_reduce(total)
    assert total.item() == 3 + 3 * number
"""
SUITES = {
    "heeler": """
from heeler.testing import distributed

@pytest.mark.parametrize("number", range({tests}))
@distributed(world_size=3)
def test_sum(world, number):
    body(world.rank, number)
""",
    "spawn": """
def worker(rank, store, number):
    dist.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=3)
    body(rank, number)
    dist.destroy_process_group()

@pytest.mark.parametrize("number", range({tests}))
def test_sum(tmp_path, number):
    torch.multiprocessing.spawn(worker, (tmp_path / "store", number), nprocs=3)
""",
}
# heeler.testing's own defaults, so that both sides have them.
VARIABLES = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def time_suite(name: str) -> Samples:
    """Wall seconds from pytest's launch to its exit."""
    with tempfile.TemporaryDirectory(prefix="heeler-bench-") as folder:
        Path(folder, "test_suite.py").write_text(BODY + SUITES[name].format(tests=TESTS))
        command = [sys.executable, "-m", "pytest", "-q", "--basetemp=temporary", "test_suite.py"]
        began = time.monotonic()
        done = subprocess.run(
            command, cwd=folder, env={**os.environ, **VARIABLES}, capture_output=True, text=True
        )
        seconds = time.monotonic() - began
    if done.returncode or f"\n{TESTS} passed" not in done.stdout:
        raise PeerFailed(f"the suite did not pass:\n{done.stdout}{done.stderr}")
    return {"time": [seconds]}


def suite() -> list[Row]:
    contenders = {HEELER: HEELER, "torch.multiprocessing.spawn": "spawn"}
    trials = Trials().run(ROUNDS, {name: partial(time_suite, kind) for name, kind in contenders.items()})
    title = f"A pytest suite of {TESTS} three-rank tests"
    return [Row(title, "s", trials.samples("time"), 10, chart_label=f"Run {TESTS} distributed tests")]
