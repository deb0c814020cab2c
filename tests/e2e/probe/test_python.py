"""Python's frames and exceptions, against what each real interpreter says of itself."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import process_state, wait_until
from probe.looking import (
    EACH_BUILD,
    EACH_VERSION,
    PROGRAMS,
    all_blocked,
    by_name,
    conda,
    functions,
    incident,
    look,
    look_until,
    places,
    pyenv,
    start,
)


def parse_faulthandler(text):
    stacks = {}
    for ident, body in re.findall(r"hread (0x\w+).*\n((?:  File.*\n)+)", text):
        frames = re.findall(r'File "(.*)", line (\d+) in (.*)', body)
        stacks[int(ident, 16)] = [[file, int(line), name] for file, line, name in reversed(frames)]
    return stacks


def escaped(text):
    return text.encode("ascii", "backslashreplace").decode()


def all_reading(process):
    return all(thread.get("syscall") == "read" for thread in process["threads"])


@pytest.mark.parametrize("python", EACH_BUILD)
def test_frames_equal_faulthandlers(lab, python):
    program, told = start(lab, python, PROGRAMS / "shapes.py")
    process = look_until(program.pid, all_reading)
    program.signal(signal.SIGUSR1)
    last_line = re.compile(r'shapes\.py", line \d+ in <module>\n\Z')  # other threads have a <module> too
    program.wait_for(lambda: last_line.search(program.stderr), "faulthandler's dump")
    stacks = parse_faulthandler(program.stderr)

    assert process["python"] == told["version"]
    assert "problem" not in process
    assert by_name(process).keys() == told["threads"].keys()
    for name, thread in by_name(process).items():
        ident, tid = told["threads"][name]
        assert thread["tid"] == tid
        seen = [[escaped(file), line, escaped(function)] for file, line, function in places(thread)]
        # Some releases of faulthandler give up at the stub that checks __init__'s result. Others show it.
        wanted = [frame for frame in stacks[ident] if frame[0] != "__init__"]
        assert wanted == (seen[-len(wanted) :] if wanted[0][2] == "__init__" else seen)
        if name != "MainThread":
            assert places(thread)[:-1] == told["callers"][name]
        assert thread["frames"][-1]["source"] == "os.read(NEVER_WRITTEN, 1)"
        assert "holds_gil" not in thread


def plain(exception):
    if exception is None:
        return None
    return {
        "error": exception["error"],
        "frames": places(exception),
        "context": plain(exception.get("context")),
    }


@pytest.mark.parametrize("python", EACH_BUILD)
def test_handled_exceptions_equal_the_traceback_modules(lab, python):
    program, expected = start(lab, python, PROGRAMS / "handling.py")
    threads = by_name(look_until(program.pid, all_reading))
    assert {name: plain(threads[name].get("exception")) for name in expected} == expected


@pytest.mark.parametrize("python", [*EACH_VERSION, conda("3.14t")])
def test_a_busy_thread_never_gives_a_mixed_stack(lab, python):
    program, _ = start(lab, python, PROGRAMS / "busy.py")
    for _ in range(25):
        process = look(program.pid)
        frames = process["threads"][0]["frames"]
        assert "problem" not in process
        assert [frame["function"] for frame in frames[:2]] == ["<module>", "spin"]
        for caller, callee in zip(frames, frames[1:]):
            assert callee["function"] + "()" in caller["source"], frames
    assert look_until(program.pid, lambda process: process["threads"][0]["moving"], sample="20ms")


@pytest.mark.parametrize("python", EACH_VERSION)
def test_a_stack_is_whole_or_said_to_be_cut(lab, python):
    source = """
        import _thread, os, sys
        def rest(): print(0, flush=True); os.read(os.pipe()[0], 1)
        def first(): yield rest()
        def inner():
            try: yield
            finally: rest()
        def outer(): yield from inner()
        class Local:
            def __del__(self): rest()
        def ending(): local = Local()
        if sys.argv[1] == "throw":
            generator = outer()
            next(generator)
            generator.throw(ValueError())
        _thread.start_new_thread(*{"generator": (next, (first(),)), "ending": (ending, ())}[sys.argv[1]])
        os.read(os.pipe()[0], 1)
        """
    script = lab.write("roots.py", source)

    def last_thread(case):
        program, _ = start(lab, python, script, case)
        process = look_until(program.pid, all_reading)
        return functions(process["threads"][-1]), process.get("problem")

    assert last_thread("generator") == (["first", "rest"], None)
    assert last_thread("ending") == (["__del__", "rest"], None)
    names, problem = last_thread("throw")
    assert names[-3:] == ["outer", "inner", "rest"]
    assert (names[0], problem) == ("<module>", None) or "outer Python frames are missing" in problem


@pytest.mark.parametrize("python", EACH_VERSION)
def test_the_holder_of_the_gil_in_a_forked_child_running_or_stopped(lab, python):
    script = lab.write(
        "fork.py",
        """
        import os, re, threading
        def worker():
            threading.Thread(target=threading.Event().wait, name="idle").start()
            print(os.getpid(), flush=True)
            re.compile("(a+)+b").match("a" * 99)
        def launch():
            os.fork() or worker()
            os.wait()
        threading.Thread(target=launch).start()
        """,
    )
    _, pid = start(lab, python, "-W", "ignore", script.name)

    def is_matching(process):
        main = process["threads"][0]
        return (
            main["frames"][-1]["line"] == 5
            and main.get("holds_gil")
            and main["cpu"] > 0
            and not main["moving"]
        )

    main, idle = look_until(pid, is_matching, sample="50ms")["threads"]
    assert (main["tid"], main["state"]) == (pid, "R")
    assert places(main)[-2:] == [[str(script), 7, "launch"], [str(script), 5, "worker"]]
    assert (idle["name"], idle.get("holds_gil")) == ("idle", None)

    lab.signal(pid, signal.SIGSTOP)
    stopped = look_until(pid, lambda process: {thread["state"] for thread in process["threads"]} == {"T"})
    assert stopped["threads"][0]["frames"] == main["frames"]
    assert process_state(pid) == "T"


@pytest.mark.parametrize("python", [conda("3.9"), conda("3.14"), sys.executable])
def test_a_huge_stack_keeps_both_ends(lab, python):
    script = lab.write(
        "deep.py",
        """
        import sys, time
        sys.setrecursionlimit(10**6)
        def rest(): print(0, flush=True); time.sleep(999)
        def down(n, last): down(n - 1, last) if n else last()
        def handle():
            try: down(1000, lambda: 1 / 0)
            finally: rest()
        down(200_000 if sys.version_info >= (3, 11) else 5000, handle)
        """,
    )
    program, _ = start(lab, python, script)
    process = look_until(program.pid, all_blocked)
    thread = process["threads"][0]
    depth = 5000 if process["python"].startswith("3.9.") else 200_000
    for holder, total, last in [(thread, depth + 4, "rest"), (thread["exception"], 1003, "<lambda>")]:
        assert (len(holder["frames"]), functions(holder)[-1]) == (256, last)
        assert holder["frames"][64]["omitted"] == total - 256
    assert functions(thread)[0] == "<module>"


@pytest.mark.parametrize("python", [pyenv("3.8"), pyenv("2.7")])
def test_an_unknown_interpreter_is_said_to_be_so(lab, python):
    source = "import os, time; sum(range(10**6)); os.write(1, b'0\\n'); time.sleep(999)"
    program, _ = start(lab, python, "-c", source)
    process = look_until(program.pid, all_blocked)
    assert process["python_unknown"] is True
    assert "cannot be read from outside" in process["problem"]
    assert all(frame["native"] for frame in process["threads"][0].get("frames", []))


SLEEPER = "import time\ndef rest(): print(0, flush=True); time.sleep(999)\nrest()"


def test_an_interpreter_that_is_deleted_and_mapped_twice(lab):
    copy = shutil.copy(Path("/usr/bin/python3").resolve(), lab.folder / "trainer")
    prelude = "import mmap, os, sys; m = mmap.mmap(os.open(sys.executable, 0), 0, prot=5)\n"
    prelude += "os.unlink(sys.executable)\n"
    program, _ = start(lab, copy, "-c", prelude + SLEEPER)
    assert functions(look(program.pid)["threads"][0]) == ["<module>", "rest"]


def test_an_interpreter_started_through_the_dynamic_linker(lab):
    linker = re.search(r"/\S*/ld-linux\S*", Path("/proc/self/maps").read_text())[0]
    program, _ = start(lab, linker, Path(sys.executable).resolve(), "-c", SLEEPER)
    assert functions(look(program.pid)["threads"][0]) == ["<module>", "rest"]


def test_an_interpreter_in_another_pid_namespace(lab):
    unshare = ["unshare", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("pid namespaces are not allowed here")
    program, told = start(lab, *unshare, sys.executable, PROGRAMS / "shapes.py")
    assert by_name(incident(program.pid)["processes"][1]).keys() == told["threads"].keys()


def test_a_process_whose_main_thread_has_ended(lab):
    source = """
        import ctypes, threading, time
        def rest(): print(0, flush=True); time.sleep(999)
        threading.Thread(target=rest, name="left").start()
        ctypes.CDLL(None).pthread_exit(0)
        """
    program, _ = start(lab, sys.executable, lab.write("leave.py", source))
    wait_until(lambda: process_state(program.pid) == "Z", "the main thread's end")
    assert functions(by_name(look(program.pid))["left"])[-1] == "rest"


def test_source_comes_only_from_regular_files(lab):
    source = """
        import os, time
        os.mkfifo("fifo.py")
        inner = compile("print(0, flush=True); time.sleep(999)", "/dev/zero", "exec")
        exec(compile("exec(inner)", "fifo.py", "exec"))
        """
    program, _ = start(lab, sys.executable, lab.write("odd.py", source))
    frames = look(program.pid)["threads"][0]["frames"]
    assert [(frame["file"], "source" in frame) for frame in frames] == [
        (str(lab.folder / "odd.py"), True),
        (str(lab.folder / "fifo.py"), False),
        ("/dev/zero", False),
    ]
