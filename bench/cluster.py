"""Run one job on many real agents on loopback, fail one rank, and measure the leader.

All agents share this machine's cores, so the times include work that a cluster does in parallel.
The leader's own CPU time, bytes and memory are what carry over to a cluster.
"""

from __future__ import annotations

import contextlib
import os
import re
import resource
import secrets
import select
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.jobs import LAUNCHERS
from bench.results import HEELER, Row, Samples, Trials

WORKER = ["sh", "-c", "trap 'echo stopped; exit' TERM; echo started; read line; exit 1"]
PATIENCE_SECONDS = 120
IDLE_SECONDS = 3
SIZES = [128, 256, 512, 1024]
LARGE_JOB = 16_384


class Job:
    """Agents that share one console, and whose workers wait for a line of input."""

    def __init__(self, nodes: int, folder: Path, pipes: contextlib.ExitStack) -> None:
        self.nodes, self.folder = nodes, folder
        self.agents: list[subprocess.Popen[bytes]] = []
        self.console, self.console_input = open_pipe(pipes)
        self.silence, _ = open_pipe(pipes)
        self.victim_input, self.trigger = open_pipe(pipes)
        self.output = bytearray()
        self.environment = {
            **os.environ,
            "HEELER_TOKEN": secrets.token_hex(),
            "XDG_STATE_HOME": str(folder),
        }
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = int(probe.getsockname()[1])

    def launch(self, rank: int) -> None:
        place = ["--nnodes", str(self.nodes), "--node-rank", str(rank), "--master-port", str(self.port)]
        is_victim = rank == self.nodes // 2
        self.agents.append(
            subprocess.Popen(
                [*LAUNCHERS[HEELER], *place, "--max-restarts", "1", "--no-python", *WORKER],
                stdin=self.victim_input if is_victim else self.silence,
                stdout=self.console_input,
                stderr=self.console_input,
                env=self.environment,
                cwd=self.folder,
            )
        )

    def await_text(self, text: bytes, count: int) -> float:
        """Return the moment at which the console has shown the text that often."""
        seen = self.output.count(text)
        while seen < count:
            if not select.select([self.console], [], [], PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"{text!r} came {seen} of {count} times: {self.output[-2000:]!r}")
            unsearched = max(len(self.output) - len(text) + 1, 0)
            self.output += os.read(self.console, 1 << 20)
            seen += self.output.count(text, unsearched)
        return time.monotonic()

    def leader_file(self, name: str) -> str:
        guardian = self.agents[-1].pid
        agent = Path(f"/proc/{guardian}/task/{guardian}/children").read_text().split()[0]
        return Path("/proc", agent, name).read_text()

    def leader_cpu_seconds(self) -> float:
        return int(self.leader_file("schedstat").split()[0]) / 1e9

    def leader_peak_memory(self) -> int:
        return int(re.findall(r"VmHWM:\s+(\d+)", self.leader_file("status"))[0]) * 1024

    def leader_bytes(self) -> int:
        command = ["ss", "--tcp", "--info", "--numeric", "state", "established", f"sport = :{self.port}"]
        sockets = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return sum(map(int, re.findall(r"bytes_(?:sent|received):(\d+)", sockets)))

    def stop(self) -> None:
        for agent in self.agents:
            agent.terminate()
        for agent in self.agents:
            while agent.poll() is None:
                if select.select([self.console], [], [], 0.05)[0]:
                    os.read(self.console, 1 << 20)


def open_pipe(pipes: contextlib.ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    for end in ends:
        pipes.callback(os.close, end)
    return ends


@contextlib.contextmanager
def new_job(nodes: int) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as pipes:
        job = Job(nodes, Path(folder), pipes)
        pipes.callback(job.stop)
        yield job


def measure(nodes: int) -> Samples:
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < nodes + 100:
        raise OSError(f"the leader of {nodes} nodes needs a higher hard limit on descriptors (ulimit -Hn)")
    with new_job(nodes) as job:
        for rank in range(1, nodes):
            job.launch(rank)
        job.await_text(b"waiting for", nodes - 1)
        launched = time.monotonic()
        job.launch(0)
        met = job.await_text(b"started\n", nodes)
        met_cpu, met_bytes = job.leader_cpu_seconds(), job.leader_bytes()

        idle_from = time.monotonic()
        time.sleep(IDLE_SECONDS)
        idle_bytes, idle_cpu = job.leader_bytes(), job.leader_cpu_seconds()
        failed = time.monotonic()
        os.write(job.trigger, b"\n")
        known = job.await_text(b"a rank has failed", nodes)
        stopped = job.await_text(b"stopped\n", nodes - 1)
        restarted = job.await_text(b"started\n", 2 * nodes)
        return {
            "rendezvous": [met - launched],
            "known": [known - failed],
            "stopped": [stopped - failed],
            "restarted": [restarted - failed],
            "meeting cpu": [met_cpu],
            "restart cpu": [job.leader_cpu_seconds() - idle_cpu],
            "meeting traffic": [met_bytes / 1e3],
            "restart traffic": [(job.leader_bytes() - idle_bytes) / 1e3],
            "idle traffic": [(idle_bytes - met_bytes) / (failed - idle_from) / 1e3],
            "memory": [job.leader_peak_memory() / 1e3],
        }


TIMES = [
    ("rendezvous", "Rendezvous of {:,} agents, until every worker runs", 2),
    ("known", "A failure known on all {:,}", 1),
    ("stopped", "Its verdict reached and every worker signalled", None),
    ("restarted", "Every worker running again", None),
]
LEADER_COSTS = [
    ("meeting cpu", "CPU for the rendezvous", "s"),
    ("restart cpu", "CPU for a restart", "s"),
    ("meeting traffic", "traffic for the rendezvous", "kB"),
    ("restart traffic", "traffic for a restart", "kB"),
    ("idle traffic", "traffic when idle", "kB/s"),
    ("memory", "peak memory", "kB"),
]


def cluster() -> list[Row]:
    trials = Trials().run(3, {f"{HEELER} {nodes}": partial(measure, nodes) for nodes in SIZES})
    rows = [
        Row(title.format(SIZES[-1]), "s", trials.samples(name, f"{HEELER} {SIZES[-1]}"), bound=bound)
        for name, title, bound in TIMES
    ]
    for name, title, unit in LEADER_COSTS:
        each = {n: [total / n for total in trials.samples(name, f"{HEELER} {n}")[HEELER]] for n in SIZES}
        row = Row(f"The leader's {title}, for each of {SIZES[-1]:,} nodes", unit, {HEELER: each[SIZES[-1]]})
        row.beside = {f"at {n}": statistics.median(each[n]) for n in SIZES[:-1]}
        row.beside[f"all of {LARGE_JOB:,} would be"] = row.median() * LARGE_JOB
        rows.append(row)
    return rows
