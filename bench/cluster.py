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
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.jobs import LAUNCHERS, process_cpu_seconds, thread_cpu_seconds
from bench.results import HEELER, PeerFailed, Row, Samples, Trials

WORKER = ["sh", "-c", "trap 'echo stopped; exit' TERM; echo started; read line; exit 1"]
PATIENCE_SECONDS = 120
IDLE_SECONDS = 3
SIZES = [128, 512, 1024, 2048]
TIMED_SIZE = 1024
LEVEL = 1.2  # times the cost for each node of the smallest job
RESTART_CPU_SECONDS = 100e-6


@dataclass(frozen=True)
class Use:
    """What the leader has used so far."""

    cpu: float  # on its loop, which reads and writes every message
    whole_cpu: float  # with the threads that reach verdicts and write reports
    bytes: int


class Job:
    """Agents that share one console, and whose workers wait for a line of input."""

    def __init__(self, nodes: int, folder: Path, pipes: contextlib.ExitStack) -> None:
        self.nodes, self.folder = nodes, folder
        self.agents: list[subprocess.Popen[bytes]] = []
        self.console, self.console_input = open_pipe(pipes)
        self.silence, _ = open_pipe(pipes)
        self.victim_input, self.trigger = open_pipe(pipes)
        self.output = bytearray()
        self.guardian = 0  # the leader's
        self.environment = {
            **os.environ,
            "HEELER_TOKEN": secrets.token_hex(),
            "XDG_STATE_HOME": str(folder),
        }
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = int(probe.getsockname()[1])

    def spawn(self, command: Sequence[object], stdin: int) -> None:
        self.agents.append(
            subprocess.Popen(
                [str(word) for word in command],
                stdin=stdin,
                stdout=self.console_input,
                stderr=self.console_input,
                env=self.environment,
                cwd=self.folder,
            )
        )

    def launch(self, rank: int, workers: int = 1) -> None:
        place = ["--nnodes", str(self.nodes), "--node-rank", str(rank), "--master-port", str(self.port)]
        options = ["--nproc-per-node", workers, "--max-restarts", 1, "--no-python"]
        stdin = self.victim_input if rank == self.nodes // 2 else self.silence
        self.spawn([*LAUNCHERS[HEELER], *place, *options, *WORKER], stdin)
        if rank == 0:
            self.guardian = self.agents[-1].pid

    def await_text(self, text: bytes, count: int) -> float:
        """Return the moment at which the console has shown the text that often."""
        seen = self.output.count(text)
        while seen < count:
            if not select.select([self.console], [], [], PATIENCE_SECONDS)[0]:
                raise PeerFailed(f"{text!r} came {seen} of {count} times: {self.output[-2000:]!r}")
            unsearched = max(len(self.output) - len(text) + 1, 0)
            self.output += os.read(self.console, 1 << 20)
            seen += self.output.count(text, unsearched)
        return time.monotonic()

    def leader_pid(self) -> int:
        return int(Path(f"/proc/{self.guardian}/task/{self.guardian}/children").read_text().split()[0])

    def leader_file(self, name: str) -> str:
        return Path(f"/proc/{self.leader_pid()}/{name}").read_text()

    def leader_whole_cpu_seconds(self) -> float:
        return process_cpu_seconds(self.leader_pid())

    def leader_cpu_seconds(self) -> float:
        return thread_cpu_seconds(Path(f"/proc/{self.leader_pid()}"))

    def leader_peak_memory(self) -> int:
        return int(re.findall(r"VmHWM:\s+(\d+)", self.leader_file("status"))[0]) * 1024

    def leader_bytes(self) -> int:
        command = ["ss", "--tcp", "--info", "--numeric", "state", "established", f"sport = :{self.port}"]
        sockets = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return sum(map(int, re.findall(r"bytes_(?:sent|received):(\d+)", sockets)))

    def leader_use(self) -> Use:
        return Use(self.leader_cpu_seconds(), self.leader_whole_cpu_seconds(), self.leader_bytes())

    def await_threads(self) -> float:
        """Return the CPU time of the leader's other threads, once they have written the reports."""
        before, used = -1.0, 0.0
        while used - before > 1e-3:
            time.sleep(0.3)
            before, used = used, self.leader_whole_cpu_seconds() - self.leader_cpu_seconds()
        return used

    def measure_phases(self, restart: Callable[[], Samples]) -> Samples:
        """For when the nodes have just met: lets them run, and then has `restart` fail a rank and wait."""
        met = self.leader_use()
        idle_from = time.monotonic()
        time.sleep(IDLE_SECONDS)
        idle_bytes = self.leader_bytes()
        idle = Use(self.leader_cpu_seconds(), self.leader_whole_cpu_seconds(), idle_bytes)
        idle_seconds = time.monotonic() - idle_from
        times = restart()
        restarted = self.leader_use()
        return {
            **times,
            "meeting cpu": [met.cpu],
            "idle cpu": [(idle.cpu - met.cpu) / idle_seconds * 100],
            "restart cpu": [restarted.cpu - idle.cpu],
            "whole restart cpu": [restarted.cpu + self.await_threads() - idle.whole_cpu],
            "meeting traffic": [met.bytes / 1e3],
            "restart traffic": [(restarted.bytes - idle.bytes) / 1e3],
            "idle traffic": [(idle.bytes - met.bytes) / idle_seconds / 1e3],
            "memory": [self.leader_peak_memory() / 1e3],
        }

    def fail_rank(self) -> float:
        failed = time.monotonic()
        os.write(self.trigger, b"\n")
        return failed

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
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < nodes + 100:
        raise PeerFailed(f"the leader of {nodes} nodes needs a higher hard limit on descriptors (ulimit -Hn)")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as pipes:
        job = Job(nodes, Path(folder), pipes)
        pipes.callback(job.stop)
        yield job


def restart(job: Job) -> Samples:
    failed = job.fail_rank()
    # Each node's verdict quotes the failed rank's "started" too.
    return {
        "known": [job.await_text(b"a rank has failed", job.nodes) - failed],
        "stopped": [job.await_text(b"stopped\n", job.nodes - 1) - failed],
        "restarted": [job.await_text(b"started\n", 3 * job.nodes) - failed],
    }


def measure(nodes: int) -> Samples:
    with new_job(nodes) as job:
        for rank in range(1, nodes):
            job.launch(rank)
        job.await_text(b"waiting for", nodes - 1)
        launched = time.monotonic()
        job.launch(0)
        met = job.await_text(b"started\n", nodes)
        return {"rendezvous": [met - launched], **job.measure_phases(partial(restart, job))}


TIMES = [
    ("rendezvous", "Rendezvous of {:,} agents, until every worker runs", 2),
    ("known", "A failure known on all {:,}", 1),
    ("stopped", "Its verdict reached and every worker signalled", None),
    ("restarted", "Every worker running again", None),
]
LEADER_COSTS = [
    ("meeting cpu", "CPU for the rendezvous", "s"),
    ("restart cpu", "CPU for a restart", "s"),
    ("whole restart cpu", "CPU for a restart, on all threads", "s"),
    ("meeting traffic", "traffic for the rendezvous", "kB"),
    ("restart traffic", "traffic for a restart", "kB"),
    ("idle traffic", "traffic when idle", "kB/s"),
    ("memory", "peak memory", "kB"),
]


def cluster() -> list[Row]:
    trials = Trials().run(2, {f"{HEELER} {nodes}": partial(measure, nodes) for nodes in SIZES})
    rows = [
        Row(title.format(TIMED_SIZE), "s", trials.samples(name, f"{HEELER} {TIMED_SIZE}"), bound=bound)
        for name, title, bound in TIMES
    ]
    smallest, largest = SIZES[0], SIZES[-1]
    for name, title, unit in LEADER_COSTS:
        each = {n: [total / n for total in trials.samples(name, f"{HEELER} {n}")[HEELER]] for n in SIZES}
        row = Row(f"The leader's {title}, for each of {largest:,} nodes", unit, {HEELER: each[largest]})
        row.beside = {f"at {n:,}": statistics.median(each[n]) for n in SIZES[:-1]}
        row.bound = LEVEL * statistics.median(each[smallest])
        rows.append(row)
        if name == "restart cpu":
            rows.append(Row("The same, against a fixed goal", unit, row.samples, bound=RESTART_CPU_SECONDS))
    return rows
