"""Starts heeler as a user would, and checks that it leaves nothing behind."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

from tools import own_processes

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
HEELER = os.environ.get("HEELER_UNDER_TEST", str(BIN / "heeler"))
PATIENCE = 180  # Only reached when a test fails, so it can be generous to a loaded machine.
MARKER = "# <- culprit"
PORTS = range(20000, 29000)  # Below those that the kernel hands out, and below torch's defaults.
MOST_CLAIMS = 32

_claims = []


def wait_until(condition, what, timeout=PATIENCE):
    """Return the first true value of the condition."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


def free_port():
    """A port that stays free until the test binds it. An abstract socket keeps other workers from it."""
    for port in random.SystemRandom().sample(PORTS, 100):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as claim, socket.socket() as probe:
            claim.bind(f"\0test-port-{port}")
            probe.bind(("", port))
            _claims.append(claim.detach())
            if len(_claims) > MOST_CLAIMS:
                os.close(_claims.pop(0))
            return port
    raise OSError(f"found no free port in {PORTS}")


def marked_lines(script, marker=MARKER):
    """The numbers of the lines that a verdict may point at."""
    return {number for number, line in enumerate(Path(script).read_text().split("\n"), 1) if marker in line}


def process_state(pid):
    """The kernel's letter for a process, or None if it has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (OSError, IndexError):
        return None


def children_of(pid):
    """Any thread may end while this reads, and so may the process."""
    children = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                children += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return children


class Command:
    """A running or finished process, with its output in files."""

    def __init__(self, arguments, folder, name, environment, report_path, **options):
        self.report_path = report_path
        self.stdout_path = folder / f"{name}.stdout"
        self.stderr_path = folder / f"{name}.stderr"
        with self.stdout_path.open("wb") as stdout, self.stderr_path.open("wb") as stderr:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr, "cwd": folder}
            self.process = subprocess.Popen(
                [str(argument) for argument in arguments], env=environment, **{**defaults, **options}
            )
        self.pid = self.process.pid

    def __repr__(self):
        return f"{self.process.args}\n--- stdout\n{self.stdout[-3000:]}\n--- stderr\n{self.stderr[-6000:]}"

    @property
    def stdout(self):
        return self.stdout_path.read_bytes().decode(errors="replace")

    @property
    def stderr(self):
        return self.stderr_path.read_bytes().decode(errors="replace")

    @property
    def code(self):
        return self.process.poll()

    @property
    def report(self):
        return json.loads(self.report_path.read_text()) if self.report_path.exists() else {}

    @property
    def incidents(self):
        return self.report.get("incidents", [])

    def wait(self):
        wait_until(lambda: self.code is not None, lambda: f"the end of {self}")
        return self

    def wait_for(self, condition, what):
        """Wait for a condition, and fail at once if the process ends without meeting it."""

        def look():
            has_ended = self.code is not None
            value = condition()
            assert value or not has_ended, f"ended with {self.code} before {what}: {self}"
            return value

        return wait_until(look, lambda: f"{what} from {self}")

    def wait_for_output(self, text, count=1):
        self.wait_for(lambda: (self.stdout + self.stderr).count(text) >= count, repr(text))

    def signal(self, number):
        self.process.send_signal(number)

    def signal_group(self, number):
        own_processes.send_to_group(self.process, number)


class Lab:
    """One test's folder and processes. A tag in the environment tells them from the run's others."""

    def __init__(self, folder):
        self.folder = folder
        self.tag = uuid.uuid4().hex
        self.commands = []
        unwanted = ("HEELER_", "PET_", "SLURM_", "PYTHONUNBUFFERED", "PYTEST_ADDOPTS")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        self.environment = {
            **inherited,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "LAB_TAG": self.tag,
            "GLOO_SOCKET_IFNAME": "lo",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "XDG_STATE_HOME": str(folder / "state"),
        }

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        return path

    def spawn(self, *arguments, env=None, report_path=None, **options):
        """Start any program. In `env`, None removes a variable."""
        environment = {k: str(v) for k, v in {**self.environment, **(env or {})}.items() if v is not None}
        name = f"command{len(self.commands)}"
        self.commands.append(Command(arguments, self.folder, name, environment, report_path, **options))
        return self.commands[-1]

    def start(self, *arguments, **options):
        """Start `heeler run` with a report."""
        report = self.folder / f"report{len(self.commands)}.json"
        return self.spawn(HEELER, "run", "--report", report, *arguments, report_path=report, **options)

    def run(self, *arguments, **options):
        """Run `heeler run` to its end."""
        return self.start(*arguments, **options).wait()

    def watch(self, *arguments, **options):
        """Start `heeler watch` with a report."""
        report = self.folder / f"report{len(self.commands)}.json"
        return self.spawn(HEELER, "watch", "--report", report, *arguments, report_path=report, **options)

    def heeler(self, *arguments, **options):
        """Run any of heeler's commands to its end."""
        return self.spawn(HEELER, *arguments, **options).wait()

    def python(self, *arguments, **options):
        return self.spawn(sys.executable, *arguments, **options).wait()

    def processes(self):
        """The live processes that this test started, and their descendants."""
        return sorted(own_processes.descendants(self.tag))

    def signal(self, pid, number):
        """Signal one of those. Return whether it was still there."""
        return bool(own_processes.send([pid], number, self.processes))

    def close(self):
        own_processes.end_all(self.tag)
        for command in self.commands:
            command.process.kill()
            command.process.communicate()
