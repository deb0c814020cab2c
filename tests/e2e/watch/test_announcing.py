"""Which processes are ranks, under a launcher that is quicker to kill than any real one."""

import json
import os
import signal

import pytest
from harness import children_of, free_port, marked_lines, process_state, wait_until

LAUNCHER = """
    import os, subprocess, sys

    def launch(size, command):
        here = os.environ.get("HERE", "").split() or range(size)
        place = [{"RANK": str(rank), "WORLD_SIZE": str(size)} for rank in here]
        children = [subprocess.Popen(command, env=os.environ | own) for own in place]
        ranks = {child.pid: child for child in children}
        while ranks:
            pid, status = os.wait()
            del ranks[pid]
            if status:
                for child in ranks.values():
                    child.kill()
                    child.wait()
                return False
        return True

    for round in range(int(os.environ.get("ROUNDS", 1))):
        os.environ["ROUND"] = str(round)
        if launch(int(sys.argv[1]), sys.argv[2:]):
            sys.exit(0)
    sys.exit(42)
"""
PRELUDE = """import ctypes, multiprocessing, os, signal, subprocess, sys, time
import heeler

rank, size = (int(os.environ.get(name, -1)) for name in ("RANK", "WORLD_SIZE"))
join = getattr(sys.modules.get("_heeler_hooks.place"), "join", None)

def until(name):
    while not os.path.exists(name):
        time.sleep(0.01)

def gather(name):
    name += os.environ.get("ROUND", "") + os.environ["HEELER_RESTART_COUNT"]
    open(f"{name}.{rank}", "w").close()
    for peer in range(size):
        until(f"{name}.{peer}")

def meet(name="here"):
    heeler.beat()
    gather(name)

"""


def write_job(lab, body, name="job.py"):
    lab.write("launch.py", LAUNCHER)
    path = lab.write(name, body)
    path.write_text(PRELUDE + path.read_text())
    return path


def launch(lab, size, *options, command=("python", "job.py"), **keywords):
    return lab.watch(*options, "--", "python", "launch.py", size, *command, **keywords)


def blamed(incident):
    return [culprit["rank"] for culprit in incident["culprits"]]


def ranks_in_status(lab, job):
    answer = lab.heeler("status", "--json", job.pid)
    return [rank["rank"] for rank in json.loads(answer.stdout)["ranks"]] if answer.code == 0 else None


@pytest.mark.parametrize(
    "failure", ["raise ValueError('bad')", "sys.exit(3)", "os._exit(3)", "ctypes.string_at(0)"]
)
def test_the_evidence_is_taken_before_the_launcher_kills(lab, failure):
    script = write_job(lab, f"meet()\nif rank == 1:\n    {failure}  # <- culprit\nuntil('never')\n")
    job = launch(lab, 3).wait()
    (incident,) = job.incidents
    assert (job.code, incident["exit_code"], incident["world_size"]) == (42, 42, 3), job
    assert (blamed(incident), incident["confidence"]) == ([1], "certain"), job
    assert {incident["culprits"][0]["line"]} == marked_lines(script)
    peers = [rank for rank in incident["snapshot"]["ranks"] if rank["rank"] != 1]
    assert [(len(rank["processes"]), "exit" in rank) for rank in peers] == [(1, False)] * 2
    assert lab.processes() == []


def test_a_killed_rank_is_told_from_those_that_the_launcher_kills_next(lab):
    write_job(lab, "meet()\nif rank == 2:\n    os.kill(os.getpid(), 9)\nuntil('never')\n")
    job = launch(lab, 3).wait()
    assert blamed(job.incidents[0]) == [2], job


def test_ranks_that_their_launcher_ends_are_not_blamed(lab):
    write_job(lab, "meet()\nuntil('never')\n")
    script = "for r in 0 1; do RANK=$r WORLD_SIZE=2 python job.py & p+=($!); done"
    script += "; until [ -e here0.0 -a -e here0.1 ]; do sleep 0.01; done; kill ${p[@]}; wait; exit 9"
    job = lab.watch("--", "bash", "-c", script).wait()
    (incident,) = job.incidents
    assert (job.code, blamed(incident)) == (9, []), job
    assert "the command exited with code 9" in incident["summary"]


def test_a_failure_that_the_command_survives_is_only_reported(lab):
    write_job(lab, "meet()\nif rank == 1:\n    raise ValueError\nuntil('never')\n")
    job = lab.watch("--", "sh", "-c", "python launch.py 2 python job.py; echo went on").wait()
    assert (job.code, job.stdout) == (0, "went on\n"), job
    assert [(i["action"], blamed(i)) for i in job.incidents] == [("reported", [1])]


def test_the_launchers_own_restart_is_an_attempt_and_no_restart_of_heelers(lab):
    write_job(lab, "meet()\nif rank == int(os.environ['ROUND']):\n    raise ValueError\nmeet('end')\n")
    job = launch(lab, 2, "--max-restarts", 1, env={"ROUNDS": 2}).wait()
    assert [(i["attempt"], i["action"], blamed(i)) for i in job.incidents] == [
        (0, "restarted", [0]),
        (1, "restarted", [1]),
        (2, "restarted", [0]),
        (3, "stopped", [1]),
    ], job
    assert [attempt["ranks"] for attempt in job.report["attempts"]] == [2] * 4
    assert (job.code, job.report["restarts"]) == (42, 1)
    assert job.stderr.count("The launcher has started the ranks again") == 2


def test_an_injected_fault_strikes_its_rank_once(lab):
    write_job(lab, "meet()\nheeler.beat()\nmeet('end')\n")
    job = launch(lab, 3, "--inject", "raise:rank=2,step=2", env={"ROUNDS": 2}).wait()
    assert (job.code, [blamed(incident) for incident in job.incidents]) == (0, [[2]]), job


def test_a_ranks_children_and_wrappers_are_no_ranks(lab):
    write_job(
        lab,
        """
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=until, args=("go",)).start()
            assert subprocess.run(["python", "-c", "raise ValueError"]).returncode
            meet()
            print("ready", flush=True)
            until("go")
        """,
    )
    job = launch(lab, 2, command=("sh", "-c", "python -c 'exit(1)'; python job.py; true"))
    job.wait_for_output("ready", 2)
    assert ranks_in_status(lab, job) == [0, 1]
    assert json.loads(lab.heeler("status", "--json", job.pid).stdout)["program"] == "launch.py"
    lab.write("go", "")
    assert (job.wait().code, job.incidents, len(job.report["attempts"])) == (0, [], 1), job


@pytest.mark.parametrize("command", ["watch", "start"])
def test_a_helper_with_the_scripts_own_rank_is_no_rank(lab, command):
    script = write_job(
        lab,
        """
        own = {name: value for name, value in os.environ.items() if not name.startswith("TORCHELASTIC")}
        for helper in (["sleep", "999"], ["python", "-c", "import signal; signal.pause()"]):
            subprocess.Popen(helper, env=own | {"RANK": "0", "WORLD_SIZE": "1"})
        heeler.beat()
        time.sleep(999)  # <- culprit
        """,
    )
    program = ["python", script] if command == "watch" else [script]
    job = getattr(lab, command)("--hang-timeout", 1.5, *program).wait()
    assert {job.incidents[0]["culprits"][0].get("line")} == marked_lines(script), job


def test_a_rank_may_get_its_number_as_an_argument_and_start_the_others(lab):
    script = write_job(
        lab,
        """
        rank, size = int(sys.argv[1]), 2
        if rank == 0:
            subprocess.Popen(["python", "job.py", "1"])
        assert join(rank, size)
        meet()
        if rank == 1:
            raise ValueError
        until("never")
        """,
    )
    job = lab.watch("--stall-after", 0.5, "--shutdown-timeout", 0, "--grace", 0, "--", "python", script, 0)

    def is_after_the_failure(incident):
        return incident["quiet_s"] > 1 and any("exit" in rank for rank in incident["snapshot"]["ranks"])

    incident = job.wait_for(lambda: next(filter(is_after_the_failure, job.incidents), None), "a second stall")
    assert (incident["kind"], blamed(incident)) == ("stall", [1]), job
    assert [len(rank["processes"]) for rank in incident["snapshot"]["ranks"]] == [1, 0]


def test_restarts_do_not_wait_for_a_launcher_that_never_acts(lab):
    write_job(lab, "meet()\nassert rank == 0 or os.environ['HEELER_RESTART_COUNT'] == '1'\nmeet('end')\n")
    script = "for r in 0 1; do RANK=$r WORLD_SIZE=2 python job.py & done; wait"
    job = lab.watch("--max-restarts", 1, "--shutdown-timeout", 0.1, "--grace", 0.1, "--", "sh", "-c", script)
    assert job.wait().code == 0, job
    assert [(i["kind"], i["action"], blamed(i)) for i in job.incidents] == [("crash", "restarted", [1])]


def test_a_failed_rank_that_lives_on_does_not_end_peers_that_work(lab):
    write_job(
        lab,
        """
        import threading
        meet()
        if rank == 1:
            threading.Thread(target=threading.Event().wait).start()
            raise ValueError
        for _ in range(40):
            heeler.beat()
            time.sleep(0.1)
        print("done")
        """,
    )
    job = launch(lab, 2, "--stall-after", 2).wait()
    assert (job.stdout, blamed(job.incidents[-1])) == ("done\n", [1]), job


def test_a_launcher_that_has_a_rank_itself_is_none(lab):
    write_job(lab, "meet()\nif rank == 2:\n    raise ValueError\nuntil('never')\n")
    job = lab.watch("--", "sh", "-c", "RANK=1 WORLD_SIZE=2 python launch.py 3 python job.py; exit $?").wait()
    assert [(i["world_size"], blamed(i)) for i in job.incidents] == [(3, [2])], job


def test_ranks_with_no_hooks_are_found_by_their_variables(lab):
    write_job(lab, "")
    job = launch(lab, 3, command=("sh", "-c", "until [ -e go$RANK ]; do sleep 0.02; done; exit 1"))
    job.wait_for(lambda: ranks_in_status(lab, job) == [0, 1, 2], "three ranks")
    lab.write("go1", "")
    assert blamed(job.wait().incidents[0]) == [1], job


def test_ranks_are_found_that_a_command_starts_after_a_sleep(lab):
    os.mkfifo(lab.folder / "go")
    ranks = "for rank in 0 1 2; do RANK=$rank WORLD_SIZE=3 sleep 1000 & done; wait"
    job = lab.watch("--stall-after", "1s", "--", "sh", "-c", f"read word <go; {ranks}")
    job.wait_for_output("stall")  # so it has been seen asleep and childless
    (lab.folder / "go").write_text("\n")
    job.wait_for(lambda: ranks_in_status(lab, job) == [0, 1, 2], "three ranks")


def test_a_late_agent_still_learns_which_rank_ended_first(lab):
    write_job(lab, "")
    rank = ("sh", "-c", "until [ -e go$RANK ]; do sleep 0.02; done; exit 1")
    job = launch(lab, 3, command=rank, start_new_session=True)
    job.wait_for(lambda: ranks_in_status(lab, job) == [0, 1, 2], "three ranks")
    (agent,) = children_of(job.pid)
    (launcher,) = children_of(agent)
    lab.signal(agent, signal.SIGSTOP)
    wait_until(lambda: process_state(agent) == "T", "a stopped agent")
    lab.write("go1", "")
    wait_until(lambda: process_state(launcher) == "Z", "the launcher's end")
    lab.signal(agent, signal.SIGCONT)
    assert blamed(job.wait().incidents[0]) == [1], job


def test_work_before_and_after_the_ranks_is_under_no_limit_on_steps(lab):
    """The stall notices show that more than the limit has passed."""
    write_job(lab, "until(sys.argv[1])\ngather(f'up{size}')\nmeet(sys.argv[1])\n")
    between = "until [ -e after ]; do sleep 0.02; done"
    script = f"python launch.py 2 python job.py .; {between}; python launch.py 3 python job.py next"
    job = lab.watch("--hang-timeout", 1, "--stall-after", 1.5, "--", "sh", "-c", script)
    for count, name in enumerate(["after", "next"], 1):
        job.wait_for(lambda count=count: len(job.incidents) >= count, "a stall")
        lab.write(name, "")
    assert (job.wait().code, len(job.report["attempts"])) == (0, 1), job
    assert {incident["kind"] for incident in job.incidents} == {"stall"}


def test_work_after_a_failed_job_is_under_no_limit_on_steps(lab):
    write_job(
        lab,
        """
        gather("up")
        meet()
        while rank == 0:
            heeler.beat()
            time.sleep(0.01)
        time.sleep(0.6)
        sys.exit(1)
        """,
    )
    script = "python launch.py 2 python job.py; until [ -e go ]; do sleep 0.02; done"
    job = lab.watch("--hang-timeout", 1, "--stall-after", 2, "--", "sh", "-c", script)
    job.wait_for(lambda: job.incidents, "a stall")
    lab.write("go", "")
    assert job.wait().code == 0, job


AFTER_A_HELPER = """
    subprocess.run(["python", "-c", sys.argv[1]], env=os.environ | {"RANK": "1", "WORLD_SIZE": "2"})
    while not os.path.exists("go"):
        heeler.beat()
        print("stepping", flush=True)
        time.sleep(0.05)
    exec(sys.argv[2])
"""


@pytest.mark.parametrize("helper", ["pass", "exit(3)"])
@pytest.mark.parametrize(("end", "kind"), [("until('never')", "hang"), ("1 / 0", "crash")])
def test_a_worker_that_trains_after_its_ranks_is_the_rank_again(lab, helper, end, kind):
    write_job(lab, AFTER_A_HELPER)
    job = lab.start("--hang-timeout", 2, "job.py", helper, end)
    job.wait_for_output("stepping", 10)
    job.wait_for(lambda: ranks_in_status(lab, job) == [0], "the worker")
    lab.write("go", "")
    last = job.wait().incidents[-1]
    assert (last["kind"], last["world_size"], blamed(last)) == (kind, 1, [0]), job


def test_a_script_that_raises_after_its_ranks_have_succeeded_is_given_its_line(lab):
    write_job(lab, "meet()\n")
    lab.write("both.py", "import os\nos.system('python launch.py 2 python job.py')\n1 / 0\n")
    job = lab.run("both.py")
    assert [(c["rank"], c["line"]) for c in job.incidents[0]["culprits"]] == [(0, 3)], job
    assert "no answer" not in job.stderr


def test_two_jobs_at_once_are_supervised_as_one_process(lab):
    write_job(lab, "join(rank, size)\nprint('joined', flush=True)\nuntil('go')\n")
    job = lab.watch("--", "sh", "-c", "for job in a b; do python launch.py 2 python job.py & done; wait")
    job.wait_for_output("joined", 4)
    job.wait_for_output("several jobs at once")
    job.wait_for(lambda: ranks_in_status(lab, job) == [0], "one process")
    lab.write("go", "")
    assert (job.wait().code, job.incidents) == (0, []), job


def test_a_signal_goes_to_the_launcher_and_waits_for_a_ranks_save(lab):
    write_job(
        lab,
        """
        meet()
        with heeler.section("checkpoint"):
            print("saving", flush=True)
            until("go")
            open(f"saved{rank}", "w").close()
        until("never")
        """,
    )
    job = launch(lab, 2)
    job.wait_for_output("saving", 2)
    job.signal(signal.SIGTERM)
    job.wait_for_output("to finish saving")
    lab.write("go", "")
    assert (job.wait().code, job.incidents, lab.processes()) == (143, [], []), job
    assert len(list(lab.folder.glob("saved*"))) == 2


def test_a_long_series_of_jobs_keeps_only_the_last_ones_pages(lab):
    write_job(lab, "print(len(os.listdir(os.path.dirname(os.environ['HEELER_PAGE']))))\n")
    script = "for i in $(seq 12); do RANK=0 WORLD_SIZE=2 python job.py; done"
    counts = [int(count) for count in lab.watch("--", "sh", "-c", script).wait().stdout.split()]
    assert len(counts) == 12
    assert max(counts) - min(counts) < 4


def test_run_names_the_ranks_of_a_launcher_inside_it(lab):
    write_job(lab, "meet()\nif rank == 1:\n    raise ValueError\nuntil('never')\n")
    job = lab.run("launch.py", 2, "python", "job.py")
    assert (job.code, blamed(job.incidents[0]), job.incidents[0]["world_size"]) == (42, [1], 2), job


def test_runs_variables_do_not_hide_those_of_mpirun(lab):
    lab.write("show.py", "import os\nprint(os.environ.get('RANK'), os.environ.get('TORCHELASTIC_RUN_ID'))\n")
    place = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2"
    assert lab.run("--no-python", "sh", "-c", f"{place} python show.py; :").stdout == "None None\n"


def launch_on_two_nodes(lab):
    """The ranks are dealt out in turn, so that neither node's are adjacent."""
    meeting = (
        "--nnodes",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
        "--rdzv-id",
        lab.tag,
    )
    return [
        launch(lab, 4, *meeting, "--node-rank", node, env={"HERE": here})
        for node, here in enumerate(["0 2", "1 3"])
    ]


def test_the_launchers_of_two_nodes_are_one_job(lab):
    write_job(lab, "meet()\nif rank == 3:\n    until('go')\n    raise ValueError\nuntil('never')\n")
    nodes = launch_on_two_nodes(lab)
    nodes[1].wait_for(lambda: sorted(ranks_in_status(lab, nodes[1]) or []) == [0, 1, 2, 3], "every rank")
    assert "4 ranks" in lab.heeler("status", lab.tag).stdout
    lab.write("go", "")
    for node in nodes:
        assert node.wait().code == 42, node
        assert [(i["world_size"], i["confidence"], blamed(i)) for i in node.incidents] == [
            (4, "certain", [3])
        ]
    assert lab.processes() == []


def test_a_nodes_launcher_that_fails_before_its_ranks_is_no_rank(lab):
    write_job(lab, "open(f'up{rank}', 'w')\nuntil('never')\n")
    meeting = ("--nnodes", 2, "--master-addr", "127.0.0.1", "--master-port", free_port(), "--node-rank")
    first = launch(lab, 4, *meeting, 0, env={"HERE": "0 1"})
    lab.watch(*meeting, 1, "--", "sh", "-c", "until [ -e up0 -a -e up1 ]; do sleep 0.02; done; exit 6")
    assert (first.wait().code, blamed(first.incidents[0])) == (6, []), first


def test_ranks_on_a_host_that_heeler_cannot_see_leave_the_verdict_unsure(lab):
    write_job(lab, "heeler.beat()\nuntil('never')\n")
    job = launch(lab, 4, "--hang-timeout", 2, env={"HERE": "0 1"}).wait()
    assert job.incidents[0]["confidence"] == "unsure", job


def test_a_watchdog_of_an_announced_rank_gives_the_verdict_of_a_hang(lab):
    write_job(
        lab,
        """
        meet()
        if rank == 1:
            with heeler.Watchdog(0.3, signal=signal.SIGTERM):
                time.sleep(999)
        while True:
            heeler.beat()
            time.sleep(0.01)
        """,
    )
    job = launch(lab, 2).wait()
    assert [(i["kind"], blamed(i)) for i in job.incidents] == [("hang", [1])], job
