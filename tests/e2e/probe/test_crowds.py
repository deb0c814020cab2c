"""Thousands of threads, read within the cap on memory and the time that a verdict has."""

import resource

import pytest
from harness import marked_lines
from hooks.evidence import live_ranks
from reliability.common import limit

pytestmark = pytest.mark.usefixtures("unsanitized")

CROWD = """
    import os, resource, sys, threading, heeler
    count, depth = map(int, sys.argv[1:])
    resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    threading.stack_size(256 << 10)
    arrived, (never_written, _) = threading.Semaphore(0), os.pipe()
    def down(depth):
        down(depth - 1) if depth else (arrived.release(), os.read(never_written, 1))
    for number in range(count):
        threading.Thread(target=down, args=[depth], name=f"t{number}", daemon=True).start()
        arrived.acquire()
    os.write(1, b"ready %d\\n" % os.getpid())
    heeler.beat()
    os.read(never_written, 1)  # <- culprit
"""
CAP = 200 << 20
# The hard limit stays, so that the script can lift this one for its threads' stacks.
CAPPED = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, resource.RLIM_INFINITY))}


@pytest.mark.parametrize(("count", "depth"), [(6000, 1), (2000, 300)])
def test_a_crowded_rank_gets_its_verdict(lab, count, depth):
    script = lab.write("crowd.py", CROWD)
    job = lab.run("--hang-timeout=1", script, count, depth, **CAPPED)
    assert job.code == 124, job
    incident = job.incidents[-1]
    assert {incident["culprits"][0]["line"]} == marked_lines(script), job
    threads = incident["snapshot"]["ranks"][0]["processes"][0]["threads"]
    assert {thread["name"] for thread in threads[1:]} == {f"t{number}" for number in range(count)}
    assert {thread["waits_for"]["kind"] for thread in threads} == {"pipe"}
    assert len({thread["stack"] for thread in threads}) == 2


def test_equal_deep_stacks_are_shown_once(lab):
    job = lab.start(lab.write("crowd.py", CROWD), 2000, 300)
    job.wait_for_output("ready")
    shown = lab.heeler("stacks", "--timeout=120", job.stdout.split()[1], **limit(resource.RLIMIT_DATA, CAP))
    assert shown.code == 0, shown
    assert "and 1992 more threads" in shown.stdout
    assert shown.stdout.count("... 48 frames") == 1


def test_threads_past_the_limit_are_said_to_be_unread(lab):
    job = lab.start("--stall-after=off", lab.write("crowd.py", CROWD), 8200, 0)
    job.wait_for_output("ready")
    [process] = live_ranks(lab, job)[0]["processes"]
    assert process["problem"] == "only 8192 of its 8201 threads were read"
