"""Run one job on many real agents on loopback, fail one rank, and measure the leader.

All agents share this machine's cores, so the times include work that a cluster does in parallel.
The leader's own CPU time, bytes and memory are what carry over to a cluster.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import resource
import secrets
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HEELER = Path(sys.executable).with_name("heeler")
WORKER = ["sh", "-c", "trap 'echo stopped; exit' TERM; echo started; read line; exit 1"]
PATIENCE_SECONDS = 120
IDLE_SECONDS = 3
LARGE_JOB = 16_384


@dataclass(frozen=True)
class Figures:
    nodes: int
    rendezvous_s: float  # from the leader's launch, with the others waiting, until every worker runs
    failure_s: float  # from one rank's failure until every node has said so
    verdict_s: float  # from that failure until every node has the verdict and has signalled its worker
    restart_s: float  # from that failure until every worker runs again
    rendezvous_cpu_s: float  # the rest are the leader's
    failure_cpu_s: float
    rendezvous_bytes: int
    failure_bytes: int
    idle_bytes_per_s: float
    peak_memory_bytes: int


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
            "HEELER_RUNTIME_DIR": str(folder),
            "XDG_STATE_HOME": str(folder),
        }
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = int(probe.getsockname()[1])

    def launch(self, rank: int) -> None:
        place = ["--nnodes", str(self.nodes), "--node-rank", str(rank), "--master-port", str(self.port)]
        is_victim = rank == self.nodes // 2
        self.agents.append(
            subprocess.Popen(
                [str(HEELER), "run", *place, "--max-restarts", "1", "--no-python", *WORKER],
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


def measure(nodes: int) -> Figures:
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
        return Figures(
            nodes=nodes,
            rendezvous_s=met - launched,
            failure_s=known - failed,
            verdict_s=stopped - failed,
            restart_s=restarted - failed,
            rendezvous_cpu_s=met_cpu,
            failure_cpu_s=job.leader_cpu_seconds() - idle_cpu,
            rendezvous_bytes=met_bytes,
            failure_bytes=job.leader_bytes() - idle_bytes,
            idle_bytes_per_s=(idle_bytes - met_bytes) / (failed - idle_from),
            peak_memory_bytes=job.leader_peak_memory(),
        )


TIMES = {
    "rendezvous_s": "rendezvous",
    "failure_s": "failure known everywhere",
    "verdict_s": "verdict everywhere",
    "restart_s": "running again",
}
LEADER_COSTS = {
    "rendezvous_cpu_s": ("CPU to meet, ms", 1e3),
    "failure_cpu_s": ("CPU for a restart, ms", 1e3),
    "rendezvous_bytes": ("traffic to meet, kB", 1e-3),
    "failure_bytes": ("traffic for a restart, kB", 1e-3),
    "idle_bytes_per_s": ("traffic when idle, kB/s", 1e-3),
    "peak_memory_bytes": ("peak memory, kB", 1e-3),
}


def print_row(label: str, cells: list[str]) -> None:
    print(f"{label:36}" + "".join(f"{cell:>11}" for cell in cells))


def print_table(runs: list[Figures]) -> None:
    """The last two columns follow the line through the smallest and the largest job."""
    first, last = runs[0], runs[-1]
    print_row("nodes", [*(f"{run.nodes:,}" for run in runs), "each node", f"{LARGE_JOB:,}"])
    for field, label in TIMES.items():
        print_row(f"{label}, s", [f"{getattr(run, field):.2f}" for run in runs])
    for field, (label, scale) in LEADER_COSTS.items():
        values = [getattr(run, field) * scale for run in runs]
        slope = (values[-1] - values[0]) / (last.nodes - first.nodes)
        implied = values[-1] + slope * (LARGE_JOB - last.nodes)
        print_row(f"leader's {label}", [*(f"{v:,.0f}" for v in values), f"{slope:.2f}", f"{implied:,.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int, nargs="*", default=[128, 256, 512, 1024])
    sizes = sorted(set(parser.parse_args().nodes))
    if len(sizes) < 2 or sizes[0] < 2:
        parser.error("give two or more sizes, of two or more nodes")
    print_table([measure(nodes) for nodes in sizes])


if __name__ == "__main__":
    main()
