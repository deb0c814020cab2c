"""Runs a job from pauses.py under --hang-timeout auto. heeler may report its pauses, and nothing else."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import processes
from fault_job import HEELER
from pauses import draw_job

SLACK_SECONDS = 300


def is_mere_pause(incident: dict[str, Any]) -> bool:
    return incident["kind"] == "stall" and incident["action"] == "reported" and not incident["proven"]


def run_healthy(seed: int, number: int, root: Path) -> list[str]:
    """Return the problems."""
    job = draw_job(seed, number)
    folder = root / f"healthy{number}"
    folder.mkdir()
    script = [str(Path(__file__).with_name("healthy_rank.py")), str(seed), str(number)]
    options = [
        "--standalone",
        f"--nproc-per-node={job.ranks}",
        "--report=report.json",
        *["--warm"] * job.warm,
    ]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    with contextlib.ExitStack() as stack:
        console = stack.enter_context((folder / "console").open("wb"))

        def start(*words: str) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(
                words, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=console, stderr=console
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        if job.has_outsider:
            start(sys.executable, *script, "outsider")
        run = start(HEELER, "run", *options, "--hang-timeout", "auto", "--stall-after", "3", *script)
        processes.wait_for_end(run, sum(pause.seconds for pause in job.pauses) + SLACK_SECONDS)
    incidents = json.loads((folder / "report.json").read_text())["incidents"]
    harms = [each["summary"] for each in incidents if not is_mere_pause(each)]
    if run.returncode or harms:
        return [f"a healthy job ended with {run.returncode}, after {harms}\n  in {job}"]
    shutil.rmtree(folder)
    return []
