"""A fatal signal is recorded with its frames, and then does what it would have done."""

import re
import resource
import signal

import pytest
from harness import wait_until
from hooks.evidence import crashed_ranks, is_at_mark, live_ranks, of_kind

PRELUDE = """
import ctypes, faulthandler, mmap, os, signal, threading, time
libc = ctypes.CDLL(None)
def overflow():
    nested = ()
    for _ in range(1000000):
        nested = (nested,)
    hash(nested)  # <- culprit
"""
CASES = {
    "bad_address": (signal.SIGSEGV, "ctypes.string_at(0)  # <- culprit"),
    "abort": (signal.SIGABRT, "os.abort()  # <- culprit"),
    "raised": (signal.SIGFPE, "signal.raise_signal(signal.SIGFPE)  # <- culprit"),
    "illegal": (signal.SIGILL, "signal.raise_signal(signal.SIGILL)  # <- culprit"),
    "truncated_file": (
        signal.SIGBUS,
        "f = open('m', 'w+'); f.truncate(4096); data = mmap.mmap(f.fileno(), 0); f.truncate(0)\n"
        "data[0]  # <- culprit",
    ),
    "stack_overflow": (signal.SIGSEGV, "overflow()"),
    "stack_overflow_in_thread": (
        signal.SIGSEGV,
        "threading.stack_size(1 << 20); threading.Thread(target=overflow).start()",
    ),
    "under_faulthandler": (signal.SIGSEGV, "faulthandler.enable()\nctypes.string_at(0)  # <- culprit"),
}


def no_core_files():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def crash(lab, body, **options):
    script = lab.write("script.py", PRELUDE + body)
    job = lab.run(script, preexec_fn=no_core_files, **options)
    return script, job, crashed_ranks(job)[0]


@pytest.mark.parametrize("case", CASES)
def test_signal_is_recorded_and_still_kills(lab, case):
    number, body = CASES[case]
    script, job, rank = crash(lab, body)
    [failure] = rank["failures"]
    assert (failure["kind"], failure["error"]) == ("signal", number.name)
    assert is_at_mark(script, failure)
    assert rank["exit"]["signal"] == number
    assert job.stderr.count("Fatal Python error") == (case == "under_faulthandler")


def test_earlier_handler_still_runs(lab):
    script, job, rank = crash(lab, CASES["bad_address"][1], env={"PYTHONFAULTHANDLER": "1"})
    assert is_at_mark(script, rank["failures"][0])
    assert job.stderr.count("Fatal Python error: Segmentation fault") == 1


def test_native_thread_gives_the_main_threads_stack(lab):
    script, _, rank = crash(
        lab,
        "libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.abort, None); "
        "time.sleep(99)  # <- culprit",
    )
    [failure] = rank["failures"]
    assert failure["tid"] != failure["pid"]
    assert is_at_mark(script, failure)


def test_missing_executable_only_loses_the_frames(lab):
    script = lab.write("script.py", "import os; os.abort()")
    job = lab.run(
        "--no-python", "env", "HEELER_EXECUTABLE=/nowhere", "python", script, preexec_fn=no_core_files
    )
    [failure] = crashed_ranks(job)[0]["failures"]
    assert (failure["error"], failure.get("frames")) == ("SIGABRT", None)
    assert job.code == 128 + signal.SIGABRT


def test_sender_of_a_childs_signal_is_named(lab):
    script = lab.write(
        "script.py",
        """
        import os, signal
        if not (child := os.fork()):
            signal.pause()
        os.kill(child, signal.SIGABRT)
        print("status", os.waitstatus_to_exitcode(os.wait()[1]), "of", child, flush=True)
        signal.pause()
        """,
    )
    job = lab.start(script, preexec_fn=no_core_files)
    child = wait_until(lambda: re.search(r"status -6 of (\d+)\n", job.stdout), lambda: job)[1]
    [rank] = live_ranks(lab, job)
    [failure] = of_kind(rank, "signal")
    assert (failure["pid"], failure["sender"]) == (int(child), rank["owner"])
