"""A killed trainer is looked into while the kernel still clears it away, and no sooner replaced."""

import os
import signal
from pathlib import Path

import pytest
from harness import children_of, wait_until

SCRIPT = """
    import os, sys, threading, time
    if os.environ["HEELER_RESTART_COUNT"] == "1":
        sys.exit(os.path.exists("/proc/" + open("first").read()))
    open("first", "w").write(str(os.getpid()))
    memory = b"x" * (200 << 20)
    def wait_for_file():
        while not os.path.exists("go"):
            time.sleep(0.01)
    for target in (wait_for_file, threading.Event().wait, threading.Event().wait):
        threading.Thread(target=target, daemon=True).start()
    sys.modules["_heeler_hooks._native"].claim_training()
    print("training")
    time.sleep(999)
"""


def watched_threads(agent):
    def read(path):
        try:
            return path.read_text()
        except FileNotFoundError:
            return ""

    lines = (line for path in Path(f"/proc/{agent}/fdinfo").iterdir() for line in read(path).splitlines())
    return {line.split()[1] for line in lines if line.startswith("Pid:")}


def test_a_thread_that_ends_is_no_death_and_a_kill_is_told_once(lab):
    try:
        os.close(os.pidfd_open(os.getpid(), os.O_EXCL))
    except OSError:
        pytest.skip("this kernel cannot watch a thread")
    job = lab.start("--max-restarts=1", lab.write("job.py", SCRIPT))
    job.wait_for_output("training")
    (agent,) = children_of(job.pid)
    (rank,) = children_of(agent)
    _, *threads = sorted(os.listdir(f"/proc/{rank}/task"), key=int)
    wait_until(lambda: watched_threads(agent) == set(threads[:2]), "the first two threads to be watched")
    lab.write("go", "")
    wait_until(lambda: watched_threads(agent) == set(threads[1:3]), "the next two")
    assert job.incidents == []
    lab.signal(rank, signal.SIGKILL)
    assert job.wait().code == 0, job
    assert len(job.incidents) == 1
    assert "rank 0 was killed by SIGKILL" in job.stderr
    assert "other process" not in job.stderr
