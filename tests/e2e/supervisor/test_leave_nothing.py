"""However a job ends, every process of it goes, and no other is touched."""

import contextlib
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import HEELER, children_of, wait_until

# Each rank leaves every kind of stubborn descendant, and says when they are in place.
STUBBORN = """
    import os, signal, sys, time

    def descendant(prepare):
        ready, tell = os.pipe()
        if os.fork() == 0:
            prepare(lambda: os.write(tell, b"."))
            while True:
                time.sleep(100)
        os.read(ready, 1)

    def daemon(tell):
        os.setsid()
        parent = os.getpid()
        if os.fork():
            os._exit(0)
        while os.getppid() == parent:
            time.sleep(0.01)
        tell()

    def deaf(tell):
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        tell()

    def stopped(tell):
        tell()
        os.kill(os.getpid(), signal.SIGSTOP)

    for kind in (daemon, deaf, stopped):
        descendant(kind)
    if "deaf" in sys.argv:
        deaf(lambda: None)
    print("ready")
    while not (os.environ["RANK"] == "1" and os.path.exists("fail")):
        time.sleep(0.02)
    os._exit(7)
"""


def start_stubborn(lab, *options, arguments=(), **popen):
    job = lab.start("--nproc-per-node", 2, *options, lab.write("job.py", STUBBORN), *arguments, **popen)
    job.wait_for_output("ready", 2)
    return job


def test_the_first_failure_ends_everything(lab):
    job = start_stubborn(lab, "--grace", "200ms")
    lab.write("fail", "")
    assert job.wait().code == 7
    assert lab.processes() == []
    assert (job.report["outcome"], job.report["survivors"]) == ("failed", [])
    assert job.incidents[-1]["stopped"] == {"ranks": 1, "others": 6, "survivors": []}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_everything(lab, number):
    job = start_stubborn(lab, "--grace", "200ms", "--max-restarts", 3)
    job.signal(number)
    assert job.wait().code == 128 + number
    assert lab.processes() == []
    assert (job.report["outcome"], job.report["restarts"], job.incidents) == ("interrupted", 0, [])


def test_a_second_interrupt_kills_at_once(lab):
    job = start_stubborn(lab, "--shutdown-timeout", 3600, "--grace", "1h", arguments=["deaf"])
    job.signal(signal.SIGINT)
    job.wait_for_output("Ctrl-C again")
    assert job.code is None
    job.signal(signal.SIGINT)
    assert job.wait().code == 130
    assert lab.processes() == []


@pytest.mark.parametrize("victim", ["guardian", "agent", "group"])
def test_heeler_being_killed_ends_everything(lab, victim):
    job = start_stubborn(
        lab, "--grace", "200ms", "--shutdown-timeout", 3600, arguments=["deaf"], start_new_session=True
    )
    if victim == "group":
        job.signal_group(signal.SIGKILL)
    else:
        lab.signal(job.pid if victim == "guardian" else children_of(job.pid)[0], signal.SIGKILL)
    job.wait()
    if victim == "agent":
        assert job.code == 125
        assert lab.processes() == []
        assert "was killed by SIGKILL" in job.stderr
    wait_until(lambda: not lab.processes(), "the job's processes to go")
    assert job.report["outcome"] == ("failed" if victim == "agent" else "interrupted")


def await_groups_armed(lab, job):
    """For each group the agent has both ends of a pipe: in its socket, or open with O_ASYNC."""
    agent = children_of(job.pid)[0]

    def are_armed():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            infos = "".join(path.read_text() for path in Path(f"/proc/{agent}/fdinfo").iterdir())
            groups = {os.getpgid(pid) for pid in lab.processes() if pid != job.pid} - {agent}
            held = sum(bool(int(flags, 8) & os.O_ASYNC) for flags in re.findall(r"flags:\s+(\d+)", infos))
            return held + sum(map(int, re.findall(r"scm_fds: (\d+)", infos))) == 2 * len(groups)

    # Well short of the minute after which the agent walks the tree anyway.
    wait_until(are_armed, "the job's groups to be known", timeout=45)


def test_everything_goes_when_guardian_and_agent_are_killed_together(lab):
    """Also groups that come late, an old process's new group, and more groups than the socket takes."""
    source = """
        import os, subprocess, time

        def await_file(name):
            print("awaiting", name, flush=True)
            while not os.path.exists(name):
                time.sleep(0.02)

        if os.fork() == 0:
            await_file("move")
            os.setsid()
            await_file("the end")
        if (zombie := os.fork()) == 0:
            os._exit(0)
        os.waitid(os.P_PID, zombie, os.WEXITED | os.WNOWAIT)
        os.setpgid(zombie, zombie)  # this group needs no pipe
        await_file("many")
        many = [subprocess.Popen(["sleep", "1000"], start_new_session=True) for _ in range(140)]
        subprocess.run("sleep 1000 &", shell=True, start_new_session=True)
        await_file("fewer")
        for child in many[5], many[-1]:
            child.kill()
            child.wait()
        await_file("the end")
    """
    job = lab.start(lab.write("job.py", source))
    job.wait_for_output("awaiting", 2)
    for count, name in enumerate(["many", "fewer", "move"], 3):
        await_groups_armed(lab, job)
        lab.write(name, "")
        job.wait_for_output("awaiting", count)
    await_groups_armed(lab, job)
    assert len(lab.processes()) == 2 + 2 + 139
    pair = [job.pid, children_of(job.pid)[0]]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pair:
            lab.signal(pid, number)
    wait_until(lambda: not lab.processes(), "the job's processes to go")
    assert job.wait().code == -signal.SIGKILL


def test_groups_that_come_and_go_harm_no_other_and_a_child_has_its_grace_if_only_the_agent_dies(lab):
    source = """
        import os, signal, subprocess
        passing = subprocess.Popen(["sleep", "1000"], start_new_session=True)
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, lambda *_: (open("tidied", "w"), os._exit(0)))
            print("passing", passing.pid, flush=True)
            signal.pause()
        passing.wait()
        print("gone", flush=True)
        signal.pause()
    """
    job = lab.start("--grace=1h", lab.write("job.py", source))
    job.wait_for_output("\n")
    await_groups_armed(lab, job)
    lab.signal(int(job.stdout.split()[1]), signal.SIGKILL)
    job.wait_for_output("gone")
    await_groups_armed(lab, job)
    lab.signal(children_of(job.pid)[0], signal.SIGKILL)
    assert job.wait().code == 125 and (lab.folder / "tidied").exists()


def test_a_process_that_forks_without_end_is_caught(lab):
    script = """
        import os, signal, sys, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork():
            time.sleep(0.3)
            sys.exit(3)
        end = time.monotonic() + 60
        while time.monotonic() < end:
            if os.fork():
                os._exit(0)
            os.setsid()
    """
    job = lab.run("--grace", "100ms", "--no-hooks", lab.write("job.py", script))
    assert job.code == 3
    assert (lab.processes(), job.report["survivors"]) == ([], [])


def test_an_upload_may_finish_after_success(lab):
    upload = "(while [ ! -e go ]; do sleep 0.02; done; echo uploaded) &"
    job = lab.start("--no-python", "sh", "-c", upload)
    job.wait_for_output("the ranks have finished; waiting")
    lab.write("go", "")
    assert (job.wait().code, job.stdout) == (0, "uploaded\n")


def test_what_outstays_the_shutdown_timeout_is_named_and_ended(lab):
    job = lab.run("--shutdown-timeout", 1, "--no-python", "sh", "-c", "sleep 1000 &")
    assert (job.code, job.report["outcome"]) == (0, "succeeded")
    assert "ending sleep (pid" in job.stderr
    assert lab.processes() == []


def test_workers_start_clean(lab):
    def output_of(*program):
        wrapper = 'trap "" INT PIPE CHLD; ulimit -Sn 200; exec "$0" run --no-python "$@" 9</dev/null'
        job = lab.spawn("bash", "-c", wrapper, HEELER, *program).wait()
        assert job.code == 0, job
        return job.stdout.split()

    # With no shell between, since one changes its own mask.
    _, blocked, _, ignored = output_of("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    assert (int(blocked, 16), int(ignored, 16)) == (0, 0)
    script = "ls /proc/$$/fd; echo $$ $(cut -d' ' -f6 /proc/$$/stat); ulimit -Sn"
    *descriptors, pid, session, limit = output_of("sh", "-c", script.replace("$$", "$$$$"))
    assert (descriptors, session, limit) == (["0", "1", "2"], pid, "200")


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [("#!/no/such/shell\n", 127, "interpreter"), ("no shebang\n", 126, "#! line")],
)
def test_a_program_that_fails_in_exec_gets_one_line(lab, content, code, words):
    program = lab.write("program", content)
    program.chmod(0o755)
    job = lab.run("--nproc-per-node", 3, "--max-restarts", 2, "--no-python", program)
    assert job.code == code
    assert len(job.stderr.splitlines()) == 1
    assert words in job.stderr


def test_nohup_keeps_the_job_alive(lab):
    script = lab.write(
        "job.py", "import os, time\nprint('ready')\nwhile not os.path.exists('go'): time.sleep(0.02)"
    )
    job = lab.spawn("nohup", HEELER, "run", "--no-python", sys.executable, "-u", script)
    job.wait_for_output("ready")
    job.signal(signal.SIGHUP)
    job.signal(signal.SIGUSR2)
    job.wait_for_output("ignoring SIGUSR2")
    lab.write("go", "")
    assert job.wait().code == 0
