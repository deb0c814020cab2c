"""What `heeler profile` finds in live jobs."""

import contextlib
import json
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import HEELER, ROOT, free_port, wait_until
from slowness.planned import JOBS, Planned

PLAIN = JOBS / "plain.py"
PYTHONS = sorted(ROOT.glob(".pythons/3.*/bin/python"))
# Priorities count only within a session, so the rank starts the hog itself.
HOGGED = """
import os
if os.environ["RANK"] == "1":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if os.fork() == 0:
        while True:
            pass
    os.nice(10)
"""


def samplers(lab):
    def runs_sampler(pid):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as words:
                return b"_record" in words.read()
        except OSError:
            return False

    return list(filter(runs_sampler, lab.processes()))


def test_each_kind_of_holdup_is_named_with_its_line(lab):
    job = Planned(lab, PLAIN, 4).start()
    balanced = job.profile()
    assert balanced["findings"] == []
    assert balanced["step_s"] >= 0.07

    profile = job.assert_finds("steady", "code", [3])
    (found,) = profile["findings"]
    assert found["function"] == "augment"
    assert found["share"] == pytest.approx(0.03 / profile["step_s"], abs=0.07)
    assert re.fullmatch(
        r"rank 3 spends \d+% of each step at plain.py:\d+, and the others 0%", found["summary"]
    )
    assert profile["ranks"][0]["shares"]["waiting"] > profile["ranks"][3]["shares"]["waiting"] + 0.1

    job.assert_finds("helper", "code", [3])
    job.assert_finds("checkpoint", "checkpoint", [0])
    job.assert_finds("data", "data", [0, 1, 2, 3])
    (found,) = job.assert_finds("turns", "code", [0, 1, 2, 3], seconds=5)["findings"]
    assert found["summary"].startswith("one or another of ranks 0-3 spends")
    assert found["share"] > 0.15


def test_training_on_a_thread_below_two_wrappers(lab):
    threaded = PLAIN.read_text().replace(
        "\ntrain()", "\n(thread := threading.Thread(target=train)).start()\nthread.join()"
    )
    job = Planned(lab, lab.write("threaded.py", threaded), 2)
    wrapper = lab.write(
        "wrapper.py", "import subprocess, sys; subprocess.run([sys.executable, 'threaded.py'])"
    )
    job.commands = [
        lab.start(
            "--standalone", "--nproc-per-node", 2, "--no-python", "sh", "-c", f"{sys.executable} {wrapper}; :"
        )
    ]
    job.assert_finds("steady", "code", [1], seconds=2)


def test_a_rank_that_is_stopped_again_and_again(lab):
    job = Planned(lab, PLAIN, 3).start()
    command = lab.spawn(HEELER, "profile", job.commands[0].pid, "--for", 3, "--json")
    while command.code is None:
        lab.signal(job.pids[1], signal.SIGSTOP)
        time.sleep(0.2)
        lab.signal(job.pids[1], signal.SIGCONT)
        time.sleep(0.1)
    found = json.loads(command.stdout)["findings"][0]
    assert (found["kind"], found["ranks"], found["line"]) == ("cpu", [1], None)


def test_a_rank_that_shares_its_processor_with_a_hog(lab):
    script = PLAIN.read_text().replace("time.sleep(seconds)", "sum(range(1_000_000))")
    job = Planned(lab, lab.write("busy.py", HOGGED + script), 2).start()
    profile = job.profile(seconds=2)
    assert [(found["kind"], found["ranks"]) for found in profile["findings"]] == [("cpu", [1])], profile
    assert profile["ranks"][1]["without_cpu"] > 0.3


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: path.parts[-3])
def test_garbage_collection_from_outside_on_each_python(lab, python):
    job = Planned(lab, PLAIN, 2).start_outside(python)
    profile = job.assert_finds("gc", "gc", [1], seconds=1.5)
    assert profile["step_s"] is None
    assert profile["ranks"][0]["shares"]["gc"] < 0.05


def test_the_slow_rank_is_on_another_node_or_changes_between_nodes(lab):
    job = Planned(lab, PLAIN, 4)
    place = "--nnodes", 2, "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()
    job.commands = [lab.start(*place, "--node-rank", node, PLAIN) for node in (1, 0)]
    assert job.follow("balanced").profile()["findings"] == []
    job.assert_finds("steady", "code", [3])
    job.assert_finds("turns", "code", [0, 1, 2, 3], seconds=5)


def test_an_interrupted_profile_leaves_nothing_and_ranks_may_fork(lab):
    job = Planned(lab, PLAIN, 2).start()
    job.follow("fork").profile(seconds=1)

    command = lab.spawn(HEELER, "profile", job.commands[0].pid, "--for", "9m")

    command.wait_for(lambda: samplers(lab), "the sampler")
    command.signal(signal.SIGINT)
    assert command.wait().code == -signal.SIGINT
    wait_until(lambda: not samplers(lab), "the sampler's end", timeout=60)
    assert job.commands[0].code is None


def start_long_profile(lab, job):
    """Returns once each node's sampler has run for some steps. Those that heeler starts unasked last 3 s."""
    command = lab.spawn(HEELER, "profile", job.commands[0].pid, "--for", "9m")
    first_seen = {}

    def is_under_way():
        ages = [time.monotonic() - first_seen.setdefault(pid, time.monotonic()) for pid in samplers(lab)]
        return sum(age > 4.5 for age in ages) == len(job.commands)

    command.wait_for(is_under_way, "the samplers")
    return command


def test_a_job_that_succeeds_meanwhile_gives_what_was_sampled(lab):
    ending = PLAIN.read_text().replace('plan == "end"', 'os.path.exists(f"last.{step}")')
    ending = ending.replace(
        "beat(step)", 'beat(step)\n        if plan == "end":\n            Path(f"last.{step + 2}").touch()'
    )
    job = Planned(lab, lab.write("ending.py", ending), 2).start().follow("steady")
    command = start_long_profile(lab, job)
    job.set_plan("end")
    assert (command.wait().code, job.commands[0].wait().code) == (0, 0)
    assert command.stdout.startswith("heeler: rank 1 spends") and "time.sleep(DELAY)" in command.stdout


def test_a_profile_does_not_wait_for_a_leader_that_is_lost(lab):
    job = Planned(lab, PLAIN, 2)
    place = "--nnodes", 2, "--max-restarts", 1, "--master-addr", "127.0.0.1", "--master-port", free_port()
    job.commands = [lab.start(*place, "--node-rank", node, PLAIN) for node in (1, 0)]
    command = start_long_profile(lab, job.follow("balanced"))
    job.commands[1].signal(signal.SIGKILL)
    assert command.wait().code == 1 and "lost the job's leader" in command.stderr
    assert job.commands[0].code is None


def test_a_job_outside_that_ends_meanwhile(lab):
    job = Planned(lab, PLAIN, 2).start_outside().follow("steady")
    command = lab.spawn(HEELER, "profile", job.pids[0], "--for", "9m")

    def is_sampling():
        """Before that it opens such files one by one, each for a moment."""
        with contextlib.suppress(FileNotFoundError):
            names = [link.readlink().name for link in Path(f"/proc/{command.pid}/fd").iterdir()]
            return names.count("schedstat") == names.count("wchan") == 2

    command.wait_for(is_sampling, "the first samples")
    job.follow("helper").follow("checkpoint")
    for rank in job.commands:
        rank.signal(signal.SIGKILL)
    assert command.wait().code == 0
    assert "ranks 0-1: it has ended" in command.stdout


@pytest.mark.torch
def test_ddp_on_gloo(lab):
    job = Planned(lab, JOBS / "ddp.py", 2).start("--warm")
    assert job.profile()["findings"] == []
    waiting, slow = (rank["shares"] for rank in job.assert_finds("steady", "code", [1])["ranks"])
    assert waiting["waiting"] > slow["waiting"] + 0.15
    job.assert_finds("checkpoint", "checkpoint", [0])
    found = job.assert_finds("data", "data", [1])["findings"][0]
    assert found["function"] == "__getitem__"


@pytest.mark.torch
def test_jax_from_outside(lab):
    job = Planned(lab, JOBS / "sharded.py", 2).start_outside(ADDRESS=f"127.0.0.1:{free_port()}")
    waiting, slow = (rank["shares"] for rank in job.assert_finds("steady", "code", [1])["ranks"])
    assert waiting["waiting"] > slow["waiting"] + 0.15
