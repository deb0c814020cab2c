"""What the library tells `heeler run`."""

import pytest

STUCK = """
    import ctypes, os, subprocess, sys, threading, heeler

    def stuck():
        lock, take = ctypes.create_string_buffer(64), ctypes.CDLL(None).pthread_mutex_lock
        take(lock)
        with heeler.section("save", timeout=0.1):
            take(lock)

    where = sys.argv[1]
    if os.environ["RANK"] == "0":
        threading.Event().wait()
    elif where == "main":
        stuck()
    elif where == "thread":
        threading.Thread(target=stuck).start()
    else:
        subprocess.run([sys.executable, __file__, "main"])
"""


@pytest.mark.parametrize("where", ["main", "thread", "child"])
def test_a_section_stuck_in_native_code_stops_the_attempt(lab, where):
    job = lab.run("--nproc-per-node", 2, lab.write("train.py", STUCK), where)
    assert job.code == 124, job
    incident = job.incidents[-1]
    assert (incident["kind"], [culprit["rank"] for culprit in incident["culprits"]]) == ("deadline", [1]), job
    assert incident["culprits"][0]["function"] == "stuck"


def test_sections_that_cannot_end_by_themselves_do_not_stop_a_healthy_job(lab):
    script = lab.write(
        "train.py",
        """
        import asyncio, contextlib, os, signal, threading, time, heeler

        def child(end):
            if os.fork() == 0:
                with heeler.section("child", 1):
                    end()

        def batches():
            with heeler.section("generator", 0.5):
                yield

        async def waits():
            with heeler.section("task", 1):
                await asyncio.sleep(1000)

        child(lambda: os.kill(os.getpid(), signal.SIGKILL))  # It stays a zombie.
        child(lambda: os.execlp("sleep", "sleep", "5"))
        abandoned = batches()
        next(abandoned)
        loop = asyncio.new_event_loop()
        task = loop.create_task(waits())
        loop.run_until_complete(asyncio.sleep(0))
        never_left = heeler.section("thread", 0.5)
        threading.Thread(target=never_left.__enter__).start()
        with contextlib.suppress(heeler.Timeout), heeler.section("caught", 0.01):
            time.sleep(1000)
        time.sleep(5.5)
        """,
    )
    job = lab.run(script)
    assert (job.code, job.incidents) == (0, []), job


def test_a_sections_limit_replaces_the_hang_timeout_for_all_ranks(lab):
    script = lab.write(
        "train.py",
        """
        import os, time, heeler

        if os.environ["RANK"] == "0":
            with heeler.section("save", timeout="10m"):
                heeler.beat()
                time.sleep(3.5)
            open("saved", "w").close()
        while not os.path.exists("saved"):
            time.sleep(0.05)
        """,
    )
    job = lab.run("--nproc-per-node", 2, "--hang-timeout", 2, script)
    assert job.code == 0, job


def test_the_report_has_each_sections_times_and_unused_names_are_named_once(lab):
    script = lab.write(
        "train.py",
        """
        import time, heeler

        heeler.set_deadlines({"laod": 5})
        for seconds in (0.02, 0.02, 0.02, 0.02, 0.5):
            with heeler.section("load"), heeler.timeout(100):
                time.sleep(seconds)
        """,
    )
    job = lab.run("--nproc-per-node", 2, "--deadline", "load=1m", "--deadline", "svae=1m", script)
    assert list(job.report["sections"]) == ["load"], job
    load = job.report["sections"]["load"]
    assert load["count"] == 10
    assert 0.018 < load["typical_s"] < load["longest_s"] > 0.4
    assert (job.stderr.count("svae"), job.stderr.count("laod")) == (1, 1), job


@pytest.mark.parametrize(
    "command",
    [
        ["--no-python", "sh", "-c", "heeler beat; heeler beat 41; sleep 1000"],
        ["--no-python", "python", "-c", "import heeler, time; heeler.beat(41); time.sleep(1000)"],
        ["--no-python", "python", "-c", "import heeler, time; heeler.Watchdog(0).beat(); time.sleep(1000)"],
    ],
)
def test_a_beat_is_the_first_step(lab, command):
    job = lab.run("--hang-timeout", 1, *command)
    assert (job.code, job.incidents[-1]["kind"]) == (124, "hang"), job
    assert "41" not in command[-1] or "step 41" in job.stderr


def test_heeler_beat_outside_a_job(lab):
    for variables in ({}, {"HEELER_PAGE": "/nowhere"}):
        done = lab.heeler("beat", 7, env=variables)
        assert (done.code, done.stdout, done.stderr) == (0, "", "")
    done = lab.heeler("beat", "seven")
    assert (done.code, done.stderr) == (2, "heeler: the step is a whole number from 0, not 'seven'\n")


def test_a_process_can_be_given_its_page_late(lab):
    source = """
        import os, heeler

        page = os.environ.pop("HEELER_PAGE")
        heeler.beat(1)
        os.environ["HEELER_PAGE"] = page
        heeler._native.reattach()
        with heeler.section("late"):
            pass
    """
    job = lab.run("--no-hooks", lab.write("train.py", source))
    assert job.report["sections"]["late"]["count"] == 1, job
