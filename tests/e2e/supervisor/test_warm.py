"""A worker that was forked from the server cannot be told from one that started cold."""

import json
import os
import signal

import pytest
from harness import children_of, process_state, wait_until

SELF_PORTRAIT = """
    import atexit, gc, json, multiprocessing, os, random, resource, signal, sys, threading, traceback
    import numpy, torch

    def square(x):
        return x * x

    def shown_environment():
        entries = open("/proc/self/environ").read().split("\\0")
        return [e for e in entries if e.startswith(("RANK=", "WORLD_SIZE="))]

    if __name__ == "__main__":
        descriptors = sorted(fd for fd in os.listdir("/proc/self/fd") if int(fd) < 100)
        optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            squared = pool.apply(abs, (-9,))
        varying = ("HEELER_PAGE", "MASTER_PORT", "NOTIFY_SOCKET",
                   "TORCHELASTIC_RUN_ID", "TORCHELASTIC_ERROR_FILE")
        portrait = {
            "environment": {k: k in varying or v for k, v in os.environ.items()},
            "shown": sorted(shown_environment()),
            "argv": [sys.argv, sys.orig_argv, sys.path, __file__, sorted(globals())],
            "stack": [frame.name for frame in traceback.extract_stack()],
            "streams": [(s.isatty(), s.encoding, s.line_buffering, s.write_through, s.seekable())
                        for s in (sys.stdout, sys.stderr)],
            "stdin": os.readlink("/proc/self/fd/0"),
            "descriptors": descriptors,
            "signals": [str(signal.getsignal(number)) for number in range(1, 32)],
            "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
            "session": os.getsid(0) == os.getpid(),
            "limits": [resource.getrlimit(resource.RLIMIT_NOFILE), sorted(os.sched_getaffinity(0))],
            "threads": [torch.get_num_threads(), threading.main_thread().native_id == os.getpid(),
                        threading.active_count()],
            "process": [multiprocessing.current_process().name, squared, gc.isenabled()],
        }
        draws = [random.random(), numpy.random.rand(), torch.rand(1).item()]
        atexit.register(lambda: json.dump([portrait, draws], open(f"portrait{os.environ['RANK']}", "w")))
"""


def portraits(lab, *options):
    job = lab.run(
        "--nproc-per-node", 2, *options, lab.write("job.py", SELF_PORTRAIT), "--id=$local_rank", "a b"
    )
    assert (job.code, job.stderr) == (0, "")
    return zip(*(json.loads((lab.folder / f"portrait{rank}").read_text()) for rank in range(2)))


@pytest.mark.torch
def test_warm_and_cold_workers_are_alike(lab):
    cold, seeded_cold = portraits(lab, "--seed", 5)
    warm, seeded_warm = portraits(lab, "--seed", 5, "--warm")
    for rank in range(2):
        assert warm[rank].pop("environment").items() ^ cold[rank].pop("environment").items() == set()
        assert {k: v for k, v in warm[rank].items() if v != cold[rank][k]} == {}
    assert seeded_warm == seeded_cold


@pytest.mark.torch
def test_every_worker_of_every_attempt_is_forked_and_draws_its_own_numbers(lab):
    script = """
        import os, sys
        preloaded = "torch" in sys.modules
        import random, numpy, torch, torch.distributed as dist, mine
        dist.init_process_group("gloo")
        draws = f"{random.random()} {numpy.random.rand()} {torch.rand(1).item()}"
        print(f"{preloaded} {mine.VERSION} {draws}\\n", end="")
        dist.barrier()
        if mine.VERSION == "old" and dist.get_rank() == 1:
            open("mine.py", "w").write("VERSION = 'edited'")
            raise ValueError("once")
        dist.barrier()
        dist.destroy_process_group()
    """
    lab.write("mine.py", "VERSION = 'old'")
    job = lab.run(
        "--nproc-per-node", 2, "--max-restarts", 1, "--preload", "mine", lab.write("job.py", script)
    )
    rows = [line.split() for line in job.stdout.splitlines()]
    assert job.code == 0
    assert [row[:2] for row in rows] == [["True", "old"]] * 2 + [["True", "edited"]] * 2
    assert len({draw for row in rows for draw in row[2:]}) == 12
    assert "not preloading mine" in job.stderr
    assert [(c["rank"], c["line"]) for c in job.incidents[0]["culprits"]] == [(1, 10)]
    assert lab.processes() == []


@pytest.fixture
def light(lab):
    """A PYTHONPATH for modules that stand for heavy ones."""
    return {"PYTHONPATH": lab.folder / "packages"}


def test_no_rank_starts_while_the_job_is_suspended(lab, light):
    waiting = "import os, time\nopen('loading', 'w')\nwhile not os.path.exists('go'): time.sleep(0.02)"
    lab.write("packages/heavy.py", f"{waiting}\nopen('loaded', 'w')")
    script = lab.write("job.py", "print('ran')")
    job = lab.start("--preload=heavy", script, env=light, preexec_fn=os.setpgrp)
    job.wait_for((lab.folder / "loading").exists, "the import")
    job.signal(signal.SIGTSTP)
    wait_until(lambda: process_state(job.pid) == "T", "the job to stop")
    lab.write("go", "")
    job.wait_for((lab.folder / "loaded").exists, "the import's end")
    assert lab.run("--startup-timeout=1", "--no-python", "sleep", 1000).code == 124  # Time enough to start.
    assert job.stdout == ""
    job.signal(signal.SIGCONT)
    assert (job.wait().code, job.stdout) == (0, "ran\n")


IS_WARM = "import sys\nprint('warm ' if 'heavy' in sys.modules else 'cold ', end='')\n"


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (
            "import threading, time\nthreading.Thread(target=time.sleep, args=(999,), daemon=True).start()",
            "started 1 thread",
        ),
        (
            "import sys, types\n"
            "sys.modules['torch.cuda'] = types.SimpleNamespace(is_initialized=lambda: True)",
            "initialised CUDA",
        ),
        ("import os\nb'RANK' in os.environ._data or os.abort()", "SIGABRT"),
        ("import os, fractions\nb'RANK' in os.environ._data or 1 / 0", "ZeroDivisionError"),
        ("import os\nRANK = os.environ.get('RANK')", "heavy for itself: it reads RANK"),
        ("import ctypes\nctypes.CDLL(None).getenv(b'LOCAL_RANK')", "it reads LOCAL_RANK"),
        ("import os\nSETTINGS = dict(os.environ)", "it reads RANK"),
        ("import random\nrandom.seed(1)", "the generator of random"),
    ],
    ids=["threads", "cuda", "death", "exception", "rank", "native rank", "all variables", "seed"],
)
def test_where_a_fork_would_differ_it_says_why_and_starts_cold(lab, light, module, reason):
    lab.write("packages/heavy.py", module)
    script = lab.write("job.py", IS_WARM + "import heavy")
    job = lab.run("--nproc-per-node", 2, "--preload", "heavy", script, env=light)
    assert (job.code, job.stdout) == (0, "cold cold "), job
    assert reason in job.stderr
    assert lab.processes() == []


def test_a_module_of_the_user_is_not_hidden_by_a_preloaded_one(lab, light):
    lab.write("packages/heavy.py", "")
    lab.write("heavy/__init__.py", "print('mine')")
    job = lab.run("--preload", "heavy", lab.write("job.py", "import heavy"), env=light)
    assert (job.code, job.stdout) == (0, "mine\n")


def test_an_edit_to_a_preloaded_module_is_picked_up(lab, light):
    lab.write("packages/heavy.py", "CODE = 3")
    script = IS_WARM + "import heavy\nopen(heavy.__file__, 'w').write('CODE = 0 ')\nsys.exit(heavy.CODE)"
    job = lab.run("--max-restarts", 1, "--preload", "heavy", lab.write("job.py", script), env=light)
    assert (job.code, job.stdout) == (0, "warm cold ")


@pytest.mark.parametrize("options", [["-m", "job"], ["--run-path", "job.py"], ["--no-hooks", "job.py"]])
def test_other_ways_of_running_python_are_warm_too(lab, light, options):
    lab.write("packages/heavy.py", "")
    lab.write("job.py", IS_WARM + "print(__name__, sys.argv[1:])")
    job = lab.run("--preload", "heavy", *options, "x$local_rank", env=light)
    assert (job.code, job.stdout, job.stderr) == (0, "warm __main__ ['x0']\n", "")


def test_the_job_outlives_its_server_and_standbys(lab, light):
    lab.write("packages/heavy.py", "")
    script = IS_WARM + "import os, time\nprint(os.getpid())\nwhile not os.path.exists('go'): time.sleep(0.02)"
    job = lab.start("--max-restarts", 1, "--preload", "heavy", lab.write("job.py", script), env=light)
    job.wait_for_output("\n")
    rank = int(job.stdout.split()[1])
    (agent,) = children_of(job.pid)
    wait_until(lambda: len(children_of(agent)) == 3, "the next attempt's standby")
    for pid in set(children_of(agent)) - {rank}:
        lab.signal(pid, signal.SIGKILL)
    job.wait_for_output("starting cold")
    wait_until(lambda: children_of(agent) == [rank], "the standby to go")
    lab.signal(rank, signal.SIGKILL)
    lab.write("go", "")
    assert (job.wait().code, job.stdout.split()[::2]) == (0, ["warm", "cold"])


def test_a_signal_ends_a_server_that_is_still_importing(lab, light):
    lab.write("packages/heavy.py", "import time\nprint('importing')\ntime.sleep(1000)")
    job = lab.start("--preload", "heavy", lab.write("job.py", IS_WARM), env=light)
    job.wait_for_output("importing")
    job.signal(signal.SIGTERM)
    assert (job.wait().code, job.stdout) == (143, "")
    assert lab.processes() == []


def test_cold_wins_over_warm(lab, light):
    lab.write("packages/heavy.py", "")
    job = lab.run("--preload", "heavy", "--cold", lab.write("job.py", IS_WARM), env=light)
    assert (job.code, job.stdout, job.stderr) == (0, "cold ", "")
