"""A handled signal gives each rank time to save its work."""

import signal
import sys

import pytest

SAVER = """
    import multiprocessing, os, signal, sys, time

    def load(ready):
        signal.signal(number, lambda *_: open("loader was signalled", "w").close())
        ready.set()
        while True:
            time.sleep(0.02)

    def save(*_):
        print("saving")
        while not os.path.exists("disk is ready"):
            time.sleep(0.02)
        is_spared = loader.is_alive() and not os.path.exists("loader was signalled")
        print(f"loader spared: {is_spared}\\n", end="")
        loader.kill()
        sys.exit(0)

    number = int(sys.argv[1])
    context = multiprocessing.get_context("fork")
    ready = context.Event()
    loader = context.Process(target=load, args=(ready,))
    loader.start()
    ready.wait()
    signal.signal(number, save)
    print("ready")
    while True:
        time.sleep(0.02)
"""
WRAPPER = ["--no-python", "sh", "-c", f'"{sys.executable}" -u "$0" "$1"; echo after']


@pytest.mark.parametrize(
    "program", [[], WRAPPER, ["--no-hooks", *WRAPPER]], ids=["python", "wrapper", "no hooks"]
)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_ranks_get_the_signal_and_their_children_do_not(lab, number, program):
    listed = ["--signals-to-handle", "SIGTERM,SIGUSR1"] if number == signal.SIGUSR1 else []
    options = ["--nproc-per-node", 2, "--max-restarts", 2, "--grace", 0, "--shutdown-timeout", 600, *listed]
    job = lab.start(*options, *program, lab.write("job.py", SAVER), int(number))
    job.wait_for_output("ready", 2)
    job.signal(number)
    job.wait_for_output("saving", 2)
    lab.write("disk is ready", "")
    assert job.wait().code == 128 + number
    assert job.stdout.count("loader spared: True") == 2
    assert (job.report["outcome"], job.report["restarts"], job.incidents) == ("interrupted", 0, [])
    assert lab.processes() == []


def test_a_rank_that_outstays_the_shutdown_timeout_is_killed(lab):
    job = lab.start("--shutdown-timeout", 1, lab.write("job.py", SAVER), int(signal.SIGTERM))
    job.wait_for_output("ready")
    job.signal(signal.SIGTERM)
    assert job.wait().code == 143
    assert "--shutdown-timeout has run out" in job.stderr
    assert lab.processes() == []


def test_an_unlisted_signal_is_not_passed_on(lab):
    worker = (
        'trap "echo got HUP" HUP; trap "echo got USR2; exit" USR2; echo ready; while :; do sleep 0.02; done'
    )
    job = lab.start(
        "--signals-to-handle", "SIGTERM", "--stop-signal", "USR2", "--no-python", "sh", "-c", worker
    )
    job.wait_for_output("ready")
    job.signal(signal.SIGHUP)
    assert (job.wait().code, job.stdout) == (129, "ready\ngot USR2\n")
