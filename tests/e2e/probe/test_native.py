"""Native frames: right, in order with Python's, and taken without harm."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import process_state
from probe.looking import (
    EACH_BUILD,
    PROGRAMS,
    all_blocked,
    by_name,
    functions,
    in_order,
    look,
    look_until,
    start,
)

SOURCE = PROGRAMS / "worker.cpp"


def build(lab, *flags):
    worker = lab.folder / "worker"
    subprocess.run(["g++", "-pthread", *flags, SOURCE, "-o", worker], check=True)
    return worker


def parked(process):
    # The kernel gives a blocked thread's wchan only once it has left the run queue, which can be later.
    settled = (thread for thread in process["threads"] if "wchan" in thread)
    return sum(thread.get("syscall") not in (None, "futex") for thread in settled) == 3


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -g", "-O2 -g -no-pie -fno-plt"])
def test_a_cpp_worker_has_names_lines_and_inlined_calls(lab, flags):
    worker = build(lab, *flags.split())
    program, _ = start(lab, worker)
    threads = by_name(look_until(program.pid, parked))

    own = [frame for frame in threads["worker"]["frames"] if frame.get("file") == str(SOURCE)]
    assert [frame["function"].removeprefix("train::") for frame in own] == [
        "main",
        "next_batch",
        "Loader::read_shard",
    ]
    assert [frame["source"].partition("(")[0] for frame in own[:2]] == ["train::next_batch", "Loader"]
    assert "read(never_written" in SOURCE.read_text().splitlines()[own[-1]["line"] - 1]
    assert all(frame["native"] and frame["module"] == str(worker) for frame in own)
    assert in_order(["train::interrupted", "train::handler", "pause"], functions(threads["interrupted"]))
    assert in_order(["train::impatient", "epoll_wait"], functions(threads["impatient"]))
    assert look(program.pid)["threads"] == list(threads.values())


def test_a_stripped_and_deleted_worker_has_offsets(lab):
    worker = build(lab, "-O2", "-s")
    program, _ = start(lab, worker)
    worker.unlink()
    frames = look_until(program.pid, parked)["threads"][0]["frames"]
    own = [frame for frame in frames if frame["module"].startswith(str(worker))]
    assert len(own) == 3  # _start, main and read_shard
    assert all("function" not in frame and frame["offset"] > 0 for frame in own)


@pytest.mark.skipif(os.geteuid() != 0, reason="the system may refuse samples to others")
def test_a_running_thread_is_read_and_left_as_it_was(lab):
    program, _ = start(lab, build(lab, "-O2"), "spin")
    look_until(program.pid, parked)
    for _ in range(10):
        assert "train::spinning" in functions(by_name(look(program.pid))["spinning"])
    assert program.code is None
    for status in Path(f"/proc/{program.pid}/task").glob("*/status"):
        assert "TracerPid:\t0\n" in status.read_text()

    program.signal(signal.SIGSTOP)
    stopped = look_until(
        program.pid, lambda process: {thread["state"] for thread in process["threads"]} == {"T"}
    )
    assert "train::spinning" in functions(by_name(stopped)["spinning"])
    assert process_state(program.pid) in "TR"  # a tracer that lets go wakes it, and it stops again at once
    look_until(program.pid, lambda process: process["state"] == "T")


@pytest.mark.parametrize("python", EACH_BUILD)
def test_python_and_native_frames_interleave(lab, python):
    source = """
        import ctypes, os, threading
        libc = ctypes.CDLL(None)
        compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
        item = (ctypes.c_int * 2)()
        def rest(*_): print(0, flush=True); os.read(os.pipe()[0], 1)
        def search(): libc.bsearch(item, item, 1, 4, compare(rest))
        def between(*_): search()
        def sort(): libc.qsort(item, 2, 4, compare(between))
        threading.Thread(target=sort).start()
        """
    program, _ = start(lab, python, lab.write("mixed.py", source))
    process = look_until(
        program.pid, lambda process: all_blocked(process) and process["threads"][1].get("syscall") == "read"
    )
    merged = look(program.pid, "--native")["threads"][1]
    wanted = [
        "run",
        "sort",
        "ffi_call",
        "qsort_r",
        "between",
        "search",
        "ffi_call",
        "bsearch",
        "rest",
        "read",
    ]
    assert in_order(wanted, functions(merged)), functions(merged)
    assert [frame for frame in merged["frames"] if "native" not in frame] == process["threads"][1]["frames"]
    assert "_PyEval_EvalFrameDefault" not in functions(merged)


def test_without_libdw_python_frames_remain(lab):
    lab.write("broken/libdw.so.1", "not a library")
    program, _ = start(lab, sys.executable, "-c", "import time; print(0, flush=True); time.sleep(999)")
    command = lab.heeler("stacks", "--native", program.pid, env={"LD_LIBRARY_PATH": lab.folder / "broken"})
    assert "<string>:1 in <module>" in command.stdout
    assert "install libdw1" in command.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="the system may refuse samples to others")
@pytest.mark.parametrize(("source", "thread"), [("restless.c", "signalled"), ("streaming.c", "read_zeros")])
def test_reading_loses_no_signal_and_cuts_no_call_short(lab, source, thread):
    worker = lab.folder / "worker"
    subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", "-pthread", PROGRAMS / source, "-o", worker], check=True)
    program, _ = start(lab, worker)
    look_until(program.pid, lambda process: functions(by_name(process).get(thread, {})))
    for _ in range(20):
        assert program.code is None, program
        look(program.pid)
    program.signal(signal.SIGTERM)
    assert program.wait().code == 0, program
