"""Starts a job under one of the launchers, listens to its workers, and ends it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.results import PeerFailed
from tools import own_processes

BIN = Path(sys.executable).parent
ROOT = Path(__file__).resolve().parents[1]
WORKERS = ROOT / "bench/workers"
PATIENCE_SECONDS = 90
# For a shell. Launchers turn $$ in an argument into $, so its pid is read from /proc.
SAY_STARTED = 'read pid rest </proc/self/stat; echo "started 0 $RANK $pid 0" >events'

LAUNCHERS = {
    "heeler": [str(BIN / "heeler"), "run"],
    "heeler --warm": [str(BIN / "heeler"), "run", "--warm"],
    "torchrun": [str(BIN / "torchrun")],
    # Without the first, it refuses to start with no limits set. It polls every 5 s unless told otherwise.
    "ft_launcher": [str(BIN / "ft_launcher"), "--ignore-missing-fault-tol-cfg", "--monitor-interval", "0.1"],
}


@dataclass(frozen=True)
class Event:
    """A worker's message: `started` with its pid, or `step` with the step's number."""

    kind: str
    attempt: int
    rank: int
    value: int
    time: float


class Job:
    def __init__(
        self, launcher: str, ranks: int, arguments: list[str], folder: Path, shared_store: bool
    ) -> None:
        self.folder, self.ranks = folder, ranks
        self.events: list[Event] = []
        self._tag = uuid.uuid4().hex
        self._unread = b""
        os.mkfifo(folder / "events")
        self._pipe = os.open(folder / "events", os.O_RDWR)
        environment = {
            **os.environ,
            "BENCH_TAG": self._tag,
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "TMPDIR": str(folder),
            "XDG_STATE_HOME": str(folder),
        }
        if not launcher.startswith("heeler") and not shared_store:
            # With its shared store, torchrun's restarted ranks read the last attempt's addresses.
            environment["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        place = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", str(ranks)]
        with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
            self.launched = time.monotonic()
            self.process = subprocess.Popen(
                [*LAUNCHERS[launcher], *place, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                cwd=folder,
            )

    def failure(self, what: str) -> PeerFailed:
        lines = (self.folder / "stderr").read_text(errors="replace").strip().splitlines()
        return PeerFailed(f"{what}: {lines[-1] if lines else 'it said nothing'}")

    def read_events(self, timeout: float = 0) -> list[Event]:
        """The new ones."""
        if select.select([self._pipe], [], [], timeout)[0]:
            self._unread += os.read(self._pipe, 1 << 20)
        *lines, self._unread = self._unread.split(b"\n")
        fields = (line.decode().split() for line in lines)
        new = [Event(kind, int(a), int(r), int(v), float(t)) for kind, a, r, v, t in fields]
        self.events += new
        return new

    def await_event(self, wanted: Callable[[Event], bool]) -> Event:
        deadline = time.monotonic() + PATIENCE_SECONDS
        unseen = self.events
        while (found := next(filter(wanted, unseen), None)) is None:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure("the job made no progress")
            unseen = self.read_events(0.5)
        return found

    def await_step(self, attempt: int = 0) -> Event:
        return self.await_event(lambda event: event.kind == "step" and event.attempt == attempt)

    def pid_of(self, rank: int, attempt: int = 0) -> int:
        return self.await_event(lambda e: (e.kind, e.attempt, e.rank) == ("started", attempt, rank)).value

    def await_ranks(self) -> list[int]:
        return [self.pid_of(rank) for rank in range(self.ranks)]

    def kill_rank(self, rank: int, attempt: int = 0) -> float:
        return signal_all([self.pid_of(rank, attempt)], signal.SIGKILL)

    def await_exit(self, succeeds: bool = True) -> float:
        """Return the moment at which the launcher exited."""
        code = self.process.wait()
        ended = time.monotonic()
        if succeeds != (code == 0):
            raise self.failure(f"exit code {code}")
        return ended

    def processes(self) -> list[int]:
        """All that this job started. Among the benchmark's processes, its tag tells them apart."""
        return own_processes.descendants(self._tag)

    def own_processes(self) -> list[int]:
        """The launcher's, without the ranks."""
        ranks = self.await_ranks()
        return [pid for pid in self.processes() if pid not in ranks]

    def close(self) -> None:
        own_processes.end_all(self._tag)
        self.process.wait()
        os.close(self._pipe)


@contextlib.contextmanager
def start(launcher: str, ranks: int, *arguments: object, shared_store: bool = False) -> Iterator[Job]:
    if not Path(LAUNCHERS[launcher][0]).exists():
        raise PeerFailed("it is not installed")
    with tempfile.TemporaryDirectory() as folder:
        job = Job(launcher, ranks, [str(argument) for argument in arguments], Path(folder), shared_store)
        try:
            yield job
        finally:
            job.close()


def signal_all(pids: Iterable[int], number: int) -> float:
    """Return the moment of the first signal, which leaves out the time to check whose the processes are."""
    moments = []

    def check() -> list[int]:
        own = own_processes.descendants()
        moments.append(time.monotonic())
        return own

    own_processes.send(pids, number, check)
    return moments[0]


def resident_megabytes(pids: Iterable[int]) -> float:
    """Pages that the processes share are counted in each."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) for status in statuses) * 1024 / 1e6


def thread_cpu_seconds(thread: Path) -> float:
    return int((thread / "schedstat").read_text().split()[0]) / 1e9


def process_cpu_seconds(pid: int) -> float:
    """Threads that have ended count too."""
    clock = ctypes.c_int()
    if code := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(code, os.strerror(code))
    return time.clock_gettime(clock.value)


def compile_worker(name: str, folder: Path, *flags: str) -> Path:
    program = folder / name
    subprocess.run(["cc", "-O2", "-o", program, WORKERS / f"{name}.c", *flags], check=True)
    return program
