"""A watched command behaves as it would without heeler."""

import json
import os
import re
import signal
import sys
import time

import pytest
from harness import HEELER, children_of, process_state, wait_until
from interactive import PROMPT

from tools import own_processes

OWN_VARIABLES = {
    "HEELER_EXECUTABLE",
    "HEELER_PAGE",
    "HEELER_RESTART_COUNT",
    "NOTIFY_SOCKET",
    "PYTHONPATH",
    "WATCHDOG_USEC",
}


@pytest.mark.parametrize(("script", "code"), [("exit 0", 0), ("exit 3", 3), ("kill -SEGV $$", 139)])
def test_the_exit_code_is_the_commands(lab, script, code):
    job = lab.watch("--", "sh", "-c", script).wait()
    assert job.code == job.report["exit_code"] == code, job
    assert (job.stderr == "") == (code == 0), job


@pytest.mark.parametrize(("name", "code"), [("no-such-command", 127), ("./plain", 126), ("/", 126)])
def test_a_command_that_cannot_start_gets_the_shells_code(lab, name, code):
    lab.write("plain", "#!/bin/sh\n")
    job = lab.watch("--", name).wait()
    assert job.code == code, job
    assert name in job.stderr


def test_a_missing_command_and_an_option_that_launches_are_refused(lab):
    assert "name a command" in lab.heeler("watch", "--").stderr
    job = lab.heeler("watch", "--nproc-per-node", "2", "--", "true")
    assert job.code == 2
    assert "--nproc-per-node is not an option" in job.stderr


def test_it_gets_its_own_arguments_and_variables_and_no_rank(lab):
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    command = [sys.executable, "-c", show, "${local_rank}", "--", "--max-restarts", ""]
    variables = {"PET_NNODES": "4", "PET_MAX_RESTARTS": "x", "TORCHELASTIC_ENABLE_FILE_TIMER": "1"}
    plain = json.loads(lab.spawn(*command, env=variables).wait().stdout)
    job = lab.watch(*command, env=variables).wait()
    arguments, environment = json.loads(job.stdout)
    assert (arguments, job.stderr) == (plain[0], "")
    assert {name for name, _ in environment.items() ^ plain[1].items()} == OWN_VARIABLES


def test_it_inherits_input_descriptors_and_ignored_signals(lab):
    # Only the first 28 signals: the C library keeps two later ones to itself.
    inner = "cat; cat <&7; grep SigIgn /proc/self/status | tail -c 8"
    plain, watched = (
        lab.spawn(
            "bash", "-c", f"trap '' HUP USR2; echo in | {before} sh -c '{inner}' 7< <(echo seven)"
        ).wait()
        for before in ("", f"{HEELER} watch --")
    )
    assert watched.stdout == plain.stdout, watched
    assert watched.stdout.startswith("in\nseven\n")
    assert int(watched.stdout.split()[-1], 16) & 0x801 == 0x801


def test_a_restart_runs_the_whole_command_again(lab):
    job = lab.watch("--max-restarts", 2, "--", "sh", "-c", "echo $HEELER_RESTART_COUNT; exit 5").wait()
    assert (job.stdout.split(), job.code, job.report["restarts"]) == (["0", "1", "2"], 5, 2)


def test_a_command_with_no_ranks_is_supervised_as_one_process(lab):
    lab.write("alone.py", "import heeler, time\nheeler.beat()\ntime.sleep(999)\n")
    job = lab.watch("--hang-timeout", "0.5", "--", "python", "alone.py").wait()
    assert job.code == 124, job
    assert [(c["rank"], c["line"]) for c in job.incidents[0]["culprits"]] == [(0, 3)]
    assert lab.processes() == []


def test_a_signal_is_passed_on_and_the_command_chooses_the_code(lab):
    job = lab.watch("--", "sh", "-c", "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done")
    job.wait_for_output("ready")
    job.signal(signal.SIGTERM)
    assert job.wait().code == 7, job
    assert (job.report["outcome"], job.report["exit_code"], job.incidents) == ("interrupted", 7, [])


def test_a_command_that_is_srun_is_told_where_heeler_goes(lab):
    lab.write("srun", "#!/bin/sh\n").chmod(0o755)
    assert "srun ... heeler watch" in lab.watch("--", "./srun").wait().stderr


PATIENT = """
    import os, select, signal, sys
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.write(1, b"caught %d\\n" % number))
    print("pid", os.getpid(), sys.stdout.isatty())
    keyboard = open("/dev/tty")
    # Python would put off a signal that came just before a blocking read.
    while not select.select([keyboard], [], [], 0.02)[0]:
        pass
    print("typed", keyboard.readline().upper())
"""


def test_the_terminal_is_its_own_and_ctrl_c_is_for_it_to_heed(lab, terminal):
    lab.write("patient.py", PATIENT)
    terminal.type("heeler watch --shutdown-timeout 0.01 -- python patient.py\n")
    terminal.expect(r"pid \d+ True")
    for _ in range(3):
        terminal.type("\x03")
        terminal.expect("caught 2")
    terminal.type("on\n")
    terminal.expect("typed ON")
    assert terminal.exit_code() == 0
    assert terminal.screen.count("caught") == 3
    assert "heeler:" not in terminal.screen


def test_a_signal_to_the_shells_job_arrives_once(lab, terminal):
    lab.write("patient.py", PATIENT)
    terminal.type("heeler watch -- python patient.py\n")
    group = os.getpgid(int(terminal.expect(r"pid (\d+) ")[1]))
    # In one go: after a quarter of a second, the agent takes the guardian's copy for the only one.
    members = [pid for pid in lab.processes() if os.getpgid(pid) == group]
    own_processes.send(members, signal.SIGTERM, lab.processes)
    terminal.expect("stopping on SIGTERM")
    time.sleep(0.5)  # A second copy would come by then.
    terminal.type("on\n")
    assert terminal.exit_code() == 0
    assert terminal.screen.count("caught 15") == 1


def test_a_signal_to_heelers_processes_alone_arrives_in_the_end(lab, terminal):
    lab.write("patient.py", PATIENT)
    terminal.type("heeler watch --shutdown-timeout 0.2 --grace 60 -- python patient.py\n")
    command = int(terminal.expect(r"pid (\d+) ")[1])
    for pid in [pid for pid in lab.processes() if os.getpgid(pid) == os.getpgid(command) and pid != command]:
        lab.signal(pid, signal.SIGTERM)
    terminal.expect("caught 15")
    terminal.type("on\n")
    assert terminal.exit_code() == 0


def test_ctrl_c_ends_a_loop_with_no_verdict_and_no_restart(lab, terminal):
    command = (
        "heeler watch --max-restarts 3 --report r.json -- sh -c 'setsid sleep 999 & echo round $0; exec cat'"
    )
    terminal.type(f"for i in 1 2; do {command} $i; done\n")
    terminal.expect("round 1")
    terminal.type("\x03")
    assert terminal.exit_code() == 130
    report = json.loads((lab.folder / "r.json").read_text())
    assert (report["outcome"], report["incidents"], report["restarts"]) == ("interrupted", [], 0)
    assert "round 2" not in terminal.screen
    assert len(lab.processes()) == 1


def test_ctrl_z_suspends_it_and_sigkill_to_the_job_leaves_nothing(lab, terminal):
    terminal.type("heeler watch -- sh -c 'setsid sleep 999 & echo apart $!; exec cat'\n")
    apart = int(terminal.expect(r"apart (\d+)\r")[1])
    terminal.type("\x1a")
    terminal.expect("Stopped")
    wait_until(lambda: process_state(apart) == "T", "a stopped child")
    terminal.type("fg\n")
    wait_until(lambda: process_state(apart) == "S", "a resumed child")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.expect(PROMPT)
    terminal.type("kill -9 %1\n")
    wait_until(lambda: len(lab.processes()) == 1, "only the shell")


def test_a_suspended_job_ends_with_its_shell(lab, terminal):
    terminal.type('heeler watch -- sh -c "setsid sleep 999 & echo shell $$; exec sleep 999"\n')
    shell = int(terminal.expect(r"shell (\d+)\r")[1])
    terminal.type("\x1a")
    terminal.expect("Stopped")
    lab.signal(shell, signal.SIGKILL)
    wait_until(lambda: lab.processes() == [], "no process")


def test_ctrl_z_is_ignored_where_no_shell_could_resume(lab, terminal):
    lab.write("patient.py", PATIENT)
    terminal.type("exec heeler watch -- sh -c 'python patient.py; cat'\n")
    terminal.expect(r"pid \d+ True")
    terminal.type("\x1a")
    terminal.type("on\n")
    terminal.expect("typed ON")


def test_a_users_signal_is_passed_on_and_stops_nothing(lab):
    script = "trap 'echo caught' USR1; echo ready; until [ -e go ]; do sleep 0.02; done"
    job = lab.watch("--", "sh", "-c", script)
    job.wait_for_output("ready")
    job.signal(signal.SIGUSR1)
    job.wait_for_output("caught")
    lab.write("go", "")
    assert (job.wait().code, job.stdout, job.stderr) == (0, "ready\ncaught\n", ""), job


SAVER = """
    import os, signal, time
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda number, _: os.write(1, b"caught %d\\n" % number))
    print("started", flush=True)
    while not os.path.exists("go"):
        time.sleep(0.01)
    print("saved")
"""


def let_it_save(lab):
    """heeler's loop goes round while it answers, and would send what it had to."""
    for _ in range(10):
        lab.heeler("status")
    lab.write("go", "")


@pytest.mark.parametrize(
    ("script", "caught"),
    [
        ("trap 'kill -USR1 $!' TERM; python saver.py & wait; wait", 10),
        ("trap 'kill -USR1 $!' TERM; python saver.py & wait", 10),
        ("trap 'kill -USR1 $!' TERM; RANK=0 WORLD_SIZE=2 python saver.py & wait", 10),
        ("RANK=0 WORLD_SIZE=2 python saver.py & wait", 15),
        ("python saver.py; :", 15),
    ],
)
def test_a_signal_reaches_the_python_behind_a_wrapper_once(lab, script, caught):
    lab.write("saver.py", SAVER)
    job = lab.watch("--grace", 0, "--", "sh", "-c", script)
    job.wait_for_output("started")
    job.signal(signal.SIGTERM)
    job.wait_for_output("caught")
    let_it_save(lab)
    assert job.wait().stdout == f"started\ncaught {caught}\nsaved\n", job


def test_a_signal_that_a_wrapper_keeps_to_itself_arrives_in_the_end(lab):
    lab.write("saver.py", SAVER)
    job = lab.watch(
        "--shutdown-timeout", 0.2, "--grace", 60, "--", "sh", "-c", "trap : TERM; python saver.py; :"
    )
    job.wait_for_output("started")
    job.signal(signal.SIGTERM)
    job.wait_for_output("caught 15")
    lab.write("go", "")
    assert (job.wait().code, job.stdout) == (0, "started\ncaught 15\nsaved\n"), job


def test_a_rank_that_outlives_its_launcher_may_finish_after_ctrl_c(lab, terminal):
    lab.write("saver.py", SAVER)
    lab.write(
        "start.py",
        """
        import subprocess
        subprocess.Popen("RANK=0 WORLD_SIZE=2 exec python saver.py", shell=True).wait()
        """,
    )
    terminal.type("heeler watch --grace 0 -- python start.py\n")
    terminal.expect("started")
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")
    let_it_save(lab)
    assert terminal.exit_code() == 130
    assert (terminal.screen.count("caught"), terminal.screen.count("saved")) == (1, 1)


def test_a_script_with_no_first_line_goes_to_the_shell(lab):
    lab.write("bare", 'echo "got $1"\n').chmod(0o755)
    assert lab.watch("--", "./bare", "a b").wait().stdout == "got a b\n"


def test_the_keeper_spares_the_rest_of_a_job_whose_shell_has_gone(lab, terminal):
    command = "sh -c 'trap \"\" HUP TERM; sleep 999 & echo agent $PPID; wait'"
    lab.write(
        "script", f"trap '' HUP; heeler watch --grace 0 -- {command} & echo guardian $!; exec sleep 998\n"
    )
    terminal.type("sh script; echo over\n")
    wait_until(
        lambda: terminal.expect("\n") and "agent" in terminal.screen and "guardian" in terminal.screen, "both"
    )
    guardian, agent = (int(re.search(rf"{name} (\d+)", terminal.screen)[1]) for name in ("guardian", "agent"))
    script, shell = os.getpgid(agent), lab.commands[0]
    shell.signal(signal.SIGKILL)
    shell.wait()
    lab.signal(agent, signal.SIGSTOP)
    wait_until(lambda: process_state(agent) == "T", "a stopped agent")
    (keeper,) = children_of(guardian)
    lab.signal(keeper, signal.SIGSTOP)
    wait_until(lambda: process_state(keeper) == "T", "a stopped keeper")
    lab.signal(agent, signal.SIGKILL)
    lab.signal(guardian, signal.SIGKILL)
    wait_until(lambda: set(lab.processes()) <= {script}, "the job to end")
    assert lab.processes() == [script]
