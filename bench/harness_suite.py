"""A pytest suite of three-rank tests, on heeler.testing and on torch.multiprocessing.spawn."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = 30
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


def time_suite(name: str, tests: int = TESTS) -> float:
    """Wall seconds from pytest's launch to its exit."""
    with tempfile.TemporaryDirectory(prefix="heeler-bench-") as folder:
        Path(folder, "test_suite.py").write_text(BODY + SUITES[name].format(tests=tests))
        command = [sys.executable, "-m", "pytest", "-q", "--basetemp=temporary", "test_suite.py"]
        began = time.monotonic()
        done = subprocess.run(
            command, cwd=folder, env={**os.environ, **VARIABLES}, capture_output=True, text=True
        )
        seconds = time.monotonic() - began
    if done.returncode or f"\n{tests} passed" not in done.stdout:
        raise RuntimeError(f"the suite on {name} did not pass:\n{done.stdout}{done.stderr}")
    return seconds


def measure(repeats: int, tests: int = TESTS) -> dict[str, list[float]]:
    """Each side's wall seconds. They take turns, so that a change in the machine's load falls on both."""
    samples: dict[str, list[float]] = {name: [] for name in SUITES}
    for _ in range(repeats):
        for name in SUITES:
            samples[name].append(time_suite(name, tests))
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tests", type=int, default=TESTS)
    arguments = parser.parse_args()
    if min(arguments.repeats, arguments.tests) < 1:
        parser.error("--repeats and --tests must be 1 or more")
    for name, seconds in measure(arguments.repeats, arguments.tests).items():
        print(f"{name}: median {statistics.median(seconds):.2f} s, {min(seconds):.2f} to {max(seconds):.2f}")


if __name__ == "__main__":
    main()
