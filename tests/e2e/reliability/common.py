"""Workers and wrappers that the reliability tests share."""

import resource
import subprocess

import pytest
from harness import HEELER, free_port, marked_lines

TRAINER = """
    import os, sys, time, heeler

    def train_until(name):
        while not os.path.exists(name):
            with heeler.section("step", timeout=float(os.environ.get("STEP_LIMIT", 600))):
                heeler.beat()
                time.sleep(0.05)

    def get_stuck():
        heeler.beat()
        time.sleep(1000)  # <- culprit
"""
# Leaves a daemon, and hangs in the first attempt.
HANG_ONCE = """
    with heeler.Watchdog(600):
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            if os.fork() == 0:
                os.setsid()
                os.fork() or os.execlp("sleep", "sleep", "1000")
                os._exit(0)
            os.wait()
            get_stuck()
    print("done")
"""


def trainer(lab, body, name="job.py"):
    return lab.write(name, TRAINER + body)


def shell(script):
    return "--no-python", "sh", "-c", script


def until(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


def start_under(lab, wrapper, *arguments, heeler=HEELER, **options):
    """Start `heeler run` with a report, behind a command that ends by running its arguments."""
    report = lab.folder / f"report{len(lab.commands)}.json"
    return lab.spawn(*wrapper, heeler, "run", "--report", report, *arguments, report_path=report, **options)


def two_nodes(lab, *arguments, **options):
    """Start both nodes of a job. In an argument, {} stands for the node's rank."""
    place = "--nnodes", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()
    return [
        lab.start(*place, "--node-rank", rank, *(str(a).format(rank) for a in arguments), **options)
        for rank in (0, 1)
    ]


def require(*command):
    """Return the wrapper, or skip the test if this user may not use it."""
    trial = subprocess.run([*map(str, command), "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"needs privileges for {command[0]}: {trial.stderr.strip()}")
    return command


def with_mounts(script):
    """A wrapper that first runs the script in a mount namespace of its own."""
    require("unshare", "--mount")
    return "unshare", "--mount", "sh", "-ec", f'{script}\nexec "$@"', "sh"


def limit(kind, most):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (most, most))}


def check_hang_and_restart(lab, wrapper=(), name="job.py", options=(), **keywords):
    """The whole round: a hang is seen and blamed on its line, all is ended, and the next attempt succeeds."""
    script = trainer(lab, HANG_ONCE, name)
    limits = "--hang-timeout", 2, "--max-restarts", 1
    job = start_under(lab, wrapper, *limits, *options, script, **keywords).wait()
    assert (job.code, job.report["restarts"], job.report["survivors"]) == (0, 1, []), job
    assert job.stdout.endswith("done\n")
    (incident,) = [incident for incident in job.incidents if incident["kind"] != "stall"]
    (culprit,) = incident["culprits"]
    assert (incident["kind"], culprit["file"], {culprit["line"]}) == (
        "hang",
        str(script),
        marked_lines(script),
    )
    assert incident["stopped"] == {"ranks": 1, "others": 1, "survivors": []}
    assert lab.processes() == []
    return job
