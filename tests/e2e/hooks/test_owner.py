"""Which Python is the rank, and what follows from that."""

import random

import pytest
from hooks.evidence import crashed_ranks, live_ranks

SAY_PID = "import os, signal\nprint(os.getpid(), 'ready', flush=True)\n"


@pytest.mark.parametrize(
    "wrapper",
    [
        "python train.py; true",
        "python -c 'import sys; sys.exit(0)'; python train.py; true",
        "python -c 'import absent' 2>/dev/null || exec python train.py",
    ],
)
def test_owner_behind_a_wrapper(lab, wrapper):
    lab.write(
        "train.py", "import subprocess\nsubprocess.run(['python', '-c', ''])\n" + SAY_PID + "signal.pause()"
    )
    job = lab.start("--no-python", "sh", "-c", wrapper)
    job.wait_for_output("ready")
    [rank] = live_ranks(lab, job)
    assert rank["owner"] == int(job.stdout.split()[0])
    assert [failure["kind"] for failure in rank["failures"]] == ["exception"] * ("absent" in wrapper)


def test_orphan_does_not_pose_as_the_rank(lab):
    orphan = "read line; python -c pass; echo done"
    lab.write("train.py", f"{SAY_PID}import subprocess\nsubprocess.Popen({orphan!r}, shell=True)")
    lab.write("wrap.sh", "mkfifo go\npython train.py 0<>go\necho > go\nsleep 999")
    job = lab.start("--no-python", "sh", "wrap.sh")
    job.wait_for_output("done")
    assert live_ranks(lab, job)[0]["owner"] == int(job.stdout.split()[0])


def test_seed_is_the_ranks_alone(lab):
    script = lab.write(
        "script.py",
        """
        import os, random, subprocess, sys
        draw = "import random; print(random.random())"
        child = subprocess.check_output([sys.executable, "-c", draw], text=True)
        os.write(1, f"{os.environ['RANK']} {random.random()} {child}".encode())
        """,
    )
    job = lab.run("--nproc-per-node", "2", "--seed", "40", script)
    lines = sorted(line.split() for line in job.stdout.splitlines())
    assert [float(line[1]) for line in lines] == [random.Random(40).random(), random.Random(41).random()]
    assert all(line[1] != line[2] for line in lines)


def test_start_makes_a_forked_child_the_rank(lab):
    """As a fork server does: the page is in the environment only after the fork."""
    lab.write(
        "server.py",
        """
        import os, random, sys
        if not os.fork():
            os.environ.update(HEELER_PAGE=sys.argv[1], HEELER_SEED="7")
            sys.modules["_heeler_hooks"].start()
            raise ValueError(random.random())
        os.wait()
        sys.exit(1)
        """,
    )
    job = lab.run("--no-python", "sh", "-c", 'env -u HEELER_PAGE python server.py "$HEELER_PAGE"')
    [rank] = crashed_ranks(job)
    [failure] = rank["failures"]
    assert (failure["pid"], failure["error"]) == (rank["owner"], f"ValueError: {random.Random(7).random()}")
