"""heeler signals nothing but its own."""

import json
import os
import shutil
import signal
import sys

import pytest
from harness import HEELER, ROOT, children_of, process_state, wait_until
from reliability.common import require, until

AS_PID_1 = "unshare", "--pid", "--fork", "--mount-proc", "--kill-child"
ISOLATED = sys.executable, "-m", "tools.isolated"


def read_pid(lab, name):
    path = lab.folder / name
    return int(wait_until(lambda: path.exists() and path.read_text().strip(), name))


def settled_state(pid):
    def look():
        state = process_state(pid) or "gone"
        return state not in ("R", "D") and state

    return wait_until(look, f"process {pid} to have started")


def test_kill_children_ends_nothing_once_its_caller_has_died(lab):
    """The adopter has a child of its own, which a helper that trusted getppid() would end."""
    source = """
        import ctypes, os, subprocess, sys, time
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
        bystander = subprocess.Popen(["sleep", "1000"])
        adopter = os.getpid()
        if os.fork() == 0:
            root = os.open("/proc/self", os.O_RDONLY)
            os.set_inheritable(root, True)
            if os.fork():
                os._exit(0)
            while os.getppid() != adopter:
                time.sleep(0.01)
            os.execv(sys.argv[1], ["heeler", "_kill-children", str(root)])
        print(sorted(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(2)), bystander.pid)
    """
    run = lab.python(lab.write("adopter.py", source), HEELER)
    codes, bystander = run.stdout.rsplit(maxsplit=1)
    assert codes == "[0, 1]"
    assert "the caller has gone" in run.stderr
    assert settled_state(int(bystander)) == "S"


@pytest.mark.parametrize("arguments", ["", "--help", "-1", "0", "9 9"])
def test_kill_children_typed_by_hand_ends_nothing(lab, arguments):
    script = f'sleep 1000 & "$0" _kill-children {arguments}; echo $? $!'
    code, sibling = map(int, lab.spawn("sh", "-c", script, HEELER).wait().stdout.split())
    assert code in (1, 2)
    assert settled_state(sibling) == "S"


def test_kill_children_leaves_nothing_stopped_when_it_is_interrupted(lab):
    source = """
        import heeler, os, signal, subprocess, time
        heeler.kill_children
        children = [subprocess.Popen(["sleep", "1000"]) for _ in range(200)]
        def interrupt(*_):
            if os.waitid(os.P_ALL, 0, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT):
                for pid in open(f"/proc/self/task/{os.getpid()}/children").read().split()[200:]:
                    os.kill(int(pid), signal.SIGTERM)
                os._exit(7)
        signal.signal(signal.SIGCHLD, interrupt)
        heeler.kill_children()
    """
    assert lab.python(lab.write("main.py", source)).code == 7
    wait_until(lambda: not lab.processes(), "the frozen children to be killed")


def test_kill_children_may_be_called_by_several_threads_at_once(lab):
    source = """
        import heeler, subprocess
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            for _ in range(10):
                children = [subprocess.Popen(["sleep", "1000"]) for _ in range(10)]
                list(pool.map(lambda _: heeler.kill_children(), range(4)))
                assert {child.poll() for child in children} == {-9}
    """
    run = lab.python(lab.write("main.py", source))
    assert (run.code, run.stderr) == (0, ""), run


def test_kill_children_refuses_a_proc_of_another_namespace(lab):
    source = "import heeler, subprocess; subprocess.Popen(['sleep', '1000']); heeler.kill_children()"
    run = lab.spawn(*require("unshare", "--pid", "--fork"), sys.executable, "-c", source).wait()
    assert run.code == 1
    assert "another pid namespace" in run.stderr


def test_a_job_whose_pid_has_gone_to_another_child_is_not_signalled(lab):
    source = """
        import heeler, os, signal, subprocess, time
        job = heeler.fork(1, join=False)
        if job.is_worker:
            raise SystemExit
        os.waitpid(job.pid, 0)
        time.sleep(0.02)  # Start times are counted in hundredths.
        with open("/proc/sys/kernel/ns_last_pid", "w") as file:
            file.write(str(job.pid - 1))
        heir = subprocess.Popen(["sleep", "1000"])
        job._signal(signal.SIGKILL)
        heir.terminate()
        print(heir.pid == job.pid, heir.wait())
    """
    run = lab.spawn(*require(*AS_PID_1), sys.executable, lab.write("main.py", source)).wait()
    assert run.stdout == "True -15\n", run


@pytest.mark.parametrize("agent", [-1, 1, "stranger"])
def test_a_caller_that_names_a_false_agent_is_refused(lab, agent):
    stranger = lab.spawn("sleep", 1000)
    caller = {"pid": os.getpid(), "lifeline": 0, "agent": stranger.pid if agent == "stranger" else agent}
    job = lab.run("--no-python", "true", env={"HEELER_CALLER": json.dumps(caller)})
    assert (job.code, stranger.code) == (2, None)
    assert "HEELER_CALLER" in job.stderr


def test_a_callers_bad_field_is_named(lab):
    caller = {"pid": os.getpid(), "report_fd": "three"}
    job = lab.run("--no-python", "true", env={"HEELER_CALLER": json.dumps(caller)})
    assert job.code == 2
    assert "report_fd" in job.stderr


@pytest.mark.parametrize("ending", ["failure", "SIGTERM", "agent", "keeper", "guardian"])
def test_what_an_earlier_child_of_the_shell_starts_is_left_alone(lab, ending):
    service = f"({until('begun')}; setsid -f sh -c 'echo $$ > daemon; exec sleep 1000'; exec sleep 1000)"
    worker = f"setsid -f sleep 1000; echo ready; {until('fail')}; exit 1"
    script = f'{service} & echo $! > service; exec "$0" run --no-python sh -c "$1"'
    job = lab.spawn("sh", "-c", script, HEELER, worker)
    job.wait_for_output("ready")
    lab.write("begun", "")
    strangers = sorted([read_pid(lab, "service"), read_pid(lab, "daemon")])
    assert json.loads(lab.heeler("status", "--json", job.pid).stdout)["pid"] == job.pid
    (keeper,) = set(children_of(job.pid)) - set(strangers)
    if ending == "failure":
        lab.write("fail", "")
    elif ending == "SIGTERM":
        job.signal(signal.SIGTERM)
    else:
        lab.signal(
            {"agent": children_of(keeper)[0], "keeper": keeper, "guardian": job.pid}[ending], signal.SIGKILL
        )
    assert job.wait().code == {"failure": 1, "SIGTERM": 143, "guardian": -9}.get(ending, 125)
    wait_until(lambda: lab.processes() == strangers, lambda: f"only {strangers} in {lab.processes()}")
    assert [settled_state(pid) for pid in strangers] == ["S", "S"]


def test_a_fork_that_ends_before_its_workers_begin_keeps_its_guardian(lab):
    source = """
        import heeler
        try:
            heeler.fork(2, options=["--nnodes", "1", "--log-dir", "/proc/nowhere"])
        except heeler.JobFailed as failure:
            print(failure.exit_code)
    """
    run = lab.python(lab.write("main.py", source))
    assert run.stdout == "2\n", run
    assert lab.processes() == []


def test_a_fault_at_a_beat_strikes_the_rank_and_not_the_leader_of_the_beats_session(lab):
    script = f'echo $$$$ > rank; setsid -w sh -c "{HEELER} beat 1; sleep 1000"; sleep 1000'
    job = lab.run("--inject", "kill:step=1", "--no-python", "sh", "-c", script)
    assert job.code == 128 + signal.SIGKILL, job
    assert job.incidents[0]["culprits"][0]["pid"] == read_pid(lab, "rank")


def test_under_gvisor_threads_are_not_taken_for_processes(lab):
    sandbox = require(
        shutil.which("runsc") or pytest.skip("no gVisor"), "--network=none", "--ignore-cgroups", "do"
    )
    source = """
        import json, os, subprocess, sys, heeler
        threaded = "import threading as t; [t.Timer(1000, int).start() for _ in range(5)]; print(); input()"
        child = subprocess.Popen([sys.executable, "-uc", threaded], stdin=-1, stdout=-1)
        child.stdout.readline()
        seen = json.loads(subprocess.check_output([sys.argv[1], "stacks", "--json", str(os.getpid())]))
        pids = {pid for group in seen["groups"] for pid in group["pids"]}
        heeler.kill_children()
        print(child.pid in pids, pids & set(range(child.pid + 1, child.pid + 6)), child.wait())
    """
    run = lab.spawn(
        *sandbox, sys.executable, lab.write("main.py", source), HEELER, env={"TMPDIR": None}
    ).wait()
    assert run.stdout == "True set() -9\n", run


@pytest.mark.parametrize(
    ("name", "harm"), [("KILL", "killed"), ("STOP", "stopped"), ("TERM", "sent 'Terminated'")]
)
def test_an_isolated_run_fails_if_it_signals_a_bystander(lab, name, harm):
    require(*AS_PID_1)
    script = f"read first rest </proc/1/task/1/children; kill -{name} $first; " + (
        "true" if name == "TERM" else "while grep -qs ') [RSD]' /proc/$first/stat; do :; done"
    )
    run = lab.spawn(*ISOLATED, "sh", "-c", script, cwd=ROOT).wait()
    assert run.code == 1
    assert f"a bystander, which the run did not start, was {harm}" in run.stderr


def test_an_isolated_run_keeps_its_exit_code_and_leaves_nothing(lab):
    run = lab.spawn(*ISOLATED, "sh", "-c", "setsid -f sleep 1000; exit 5", cwd=ROOT).wait()
    assert run.code == 5
    wait_until(lambda: not lab.processes(), "the run's processes to end")
