"""Runs a healthy job with irregular pauses on overloaded CPUs. --hang-timeout auto must leave it alone."""

from __future__ import annotations

import json
import os
import re
import subprocess
from pathlib import Path

import processes
from fault_job import HEELER
from healthy_job import is_mere_pause

RANKS = 3
SLACK_SECONDS = 600
BURNER = 'while kill -0 "$PPID"; do :; done'


def run_overloaded(seconds: float, burners: int, seed: int, root: Path) -> tuple[str, list[str]]:
    """Return a summary, and the problems."""
    report_path, console_path = root / "overload.json", root / "overload.console"
    script = Path(__file__).with_name("pausing_rank.py")
    options = ["--standalone", "--nproc-per-node", RANKS, "--warm", "--hang-timeout", "auto"]
    words = [HEELER, "run", *options, "--report", report_path, script, seconds, seed]
    load = [subprocess.Popen(["sh", "-c", BURNER]) for _ in range(burners)]
    try:
        with console_path.open("wb") as console:
            environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
            job = subprocess.Popen(list(map(str, words)), stdout=console, stderr=console, env=environment)
        if not processes.wait_for_end(job, seconds + SLACK_SECONDS):
            job.terminate()
        code = job.wait()
    finally:
        for burner in load:
            burner.kill()
            burner.wait()
    report = json.loads(report_path.read_text())
    pauses = [
        float(length) for length in re.findall(r"^pause ([\d.]+)", console_path.read_text(), re.MULTILINE)
    ]
    alarms = [incident["summary"] for incident in report["incidents"] if not is_mere_pause(incident)]
    steps = report.get("pace", {}).get("step", [0])[0]
    summary = (
        f"{steps} steps beside {burners} busy loops; "
        f"{len(pauses)} pauses, the longest {max(pauses, default=0):g} s; "
        f"{report['incident_counts'].get('stall', 0)} stalls reported; {len(alarms)} stops or false notices"
    )
    return summary, [f"the healthy job ended with {code}: {alarms}"] if code or alarms else []
