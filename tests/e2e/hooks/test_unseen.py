"""A script cannot tell that the hooks are there."""

import os
import re
import sys
from pathlib import Path

import pytest
from harness import ROOT, marked_lines
from hooks.evidence import crashed_ranks, is_at_mark, line_in, live_ranks

FINGERPRINT = """
import sys
early = sorted(set(sys.modules) - {"__future__", "atexit", "time"})
import faulthandler, inspect, logging, os, pickle, signal, threading, traceback, warnings
import json  # The script's own.

print([name for name in early if not name.startswith("_heeler_hooks")], json.OWN)
print(sys.argv, sys.path, sys.meta_path, sorted(globals()), __file__, sys.gettrace(), sys.getprofile())
print([signal.getsignal(n) for n in signal.valid_signals()], faulthandler.is_enabled())
print(threading.enumerate()[0].name, threading.active_count())
print(os.listdir("/proc/self/task") == [str(os.getpid())])
print(sorted(os.listdir("/proc/self/fd")), sys.excepthook is sys.__excepthook__, threading.excepthook)
print(pickle.dumps([sys.exit, os._exit, print, SystemExit, logging.Logger.callHandlers]), sys.exit, print)
print(inspect.signature(logging.Logger.callHandlers), inspect.isfunction(logging.Logger.callHandlers))
for code in None, 3, "text", (1, 2):
    try:
        sys.exit(code)
    except SystemExit as error:
        print(error.args, error.code, error.__context__)
        traceback.print_exc()
class Loud(logging.Handler):
    def emit(self, record):
        traceback.print_stack()
logging.getLogger().addHandler(Loud())
logging.error("x")
thread = threading.Thread(target=lambda: 1 / 0)
thread.start()
thread.join()
import failing
"""


def pythons(*patterns):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    folders = [*ROOT.glob(".pythons/*"), *pyenv.glob("*")]
    found = [folder for folder in sorted(folders) if any(re.fullmatch(p, folder.name) for p in patterns)]
    return [pytest.param(folder / "bin/python", id=folder.name) for folder in found]


def own_words(job):
    """What the script wrote, up to the verdict."""
    return re.sub(r"0x[0-9a-f]+", "0x", job.stdout + job.stderr.split("heeler: crash")[0]).strip()


@pytest.mark.parametrize("python", [pytest.param(sys.executable, id="own"), *pythons(r"3\.(9|1\d)")])
def test_script_sees_and_prints_the_same(lab, python):
    lab.write("json.py", "OWN = True")
    failing = lab.write(
        "failing.py", "import warnings\nwarnings.warn('old', stacklevel=2)\n[][0]  # <- culprit"
    )
    script = lab.write("script.py", FINGERPRINT)
    hooked = lab.run("--no-python", python, script, "an argument")
    plain = lab.run("--no-hooks", "--no-python", python, script, "an argument")
    assert own_words(hooked) == own_words(plain)
    assert "IndexError" in own_words(hooked)
    failures = crashed_ranks(hooked)[0]["failures"]
    assert [failure["kind"] for failure in failures] == ["exit"] * 4 + ["thread_exception", "exception"]
    assert is_at_mark(failing, failures[-1])


@pytest.mark.parametrize("python", pythons(r"2\.7\.\d+", r"3\.[68]\.\d+", r"3\.\d+t"))
def test_other_pythons_run_without_the_hooks(lab, python):
    own = lab.write("site/sitecustomize.py", "print('customized')")
    job = lab.run(
        "--no-python", python, "-c", "import sys; print(sys.path[1])", env={"PYTHONPATH": own.parent}
    )
    assert (job.code, job.stdout.splitlines()) == (0, ["customized", str(own.parent)])
    assert len(job.stderr.splitlines()) == python.parents[1].name.endswith("t")


def test_users_sitecustomize_runs_once(lab):
    own = lab.write("site/sitecustomize.py", "print('customized')")
    script = lab.write("script.py", "import sitecustomize, sys; print(sitecustomize.__file__); sys.exit(3)")
    job = lab.run(script, env={"PYTHONPATH": own.parent})
    assert job.stdout.splitlines() == ["customized", str(own)]
    assert crashed_ranks(job)[0]["failures"][0]["code"] == 3


def test_failing_hook_warns_once_and_the_job_goes_on(lab):
    script = lab.write(
        "script.py",
        """
        import logging, sys
        del sys.modules["_heeler_hooks.describe"].exception
        for name in "abc":
            try:
                exec(name)
            except NameError as error:
                print(error)
        """,
    )
    job = lab.run(script)
    assert (job.code, len(job.stdout.splitlines())) == (0, 3)
    assert re.fullmatch(r"heeler: a hook for failures failed and is off .*\n", job.stderr)


def test_unreachable_page_warns_once(lab):
    job = lab.run("--no-python", "env", "HEELER_PAGE=/nowhere", "python", "-c", "print('ran')")
    assert (job.code, job.stdout) == (0, "ran\n")
    assert re.fullmatch(r"heeler: the hooks are off .*/nowhere.*\n", job.stderr)


def test_signal_handlers_exception_passes_through_a_hook(lab):
    script = lab.write(
        "script.py",
        """
        import signal, traceback
        def handler(number, frame):
            raise RuntimeError("preempted")
        signal.signal(signal.SIGUSR1, handler)
        class Slow(Exception):
            def __str__(self):
                signal.raise_signal(signal.SIGUSR1)
        try:
            try:
                raise Slow
            except Slow:
                print("only the hook asks for its text")
        except RuntimeError as error:
            print([frame.name for frame in traceback.extract_tb(error.__traceback__)])
        """,
    )
    job = lab.run(script)
    assert (job.stdout, job.stderr) == ("['<module>', '__str__', 'handler']\n", "")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs Py_Version")
def test_unknown_interpreter_gives_its_stacks_from_inside(lab):
    script = lab.write(
        "script.py",
        """
        import ctypes, mmap, os, sys, threading
        # Pose as Python 3.99, to the probe and to the hooks.
        version = ctypes.c_ulong.in_dll(ctypes.pythonapi, "Py_Version")
        page = ctypes.c_void_p(ctypes.addressof(version) & -mmap.PAGESIZE)
        ctypes.CDLL(None).mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        version.value = 0x036300F0
        stacks = sys.modules["_heeler_hooks.stacks"]
        stacks._NEWEST_READABLE = (3, 0)
        stacks.serve_if_needed()
        def wait():
            os.write(1, b"ready"); threading.Event().wait()  # <- culprit
        threading.Thread(target=wait).start()
        wait()
        """,
    )
    job = lab.start(script)
    job.wait_for_output("ready", 2)
    [process] = live_ranks(lab, job)[0]["processes"]
    assert "a dump inside the process" in process["problem"]
    own_threads = [thread for thread in process["threads"] if thread["name"] != "heeler-stacks"]
    lines = [line_in(script, thread["frames"]) for thread in own_threads]
    assert lines == 2 * list(marked_lines(script))
