"""`heeler why PID`, on jobs that heeler did not start."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from harness import children_of, marked_lines, process_state, wait_until
from probe.test_restricted import SPINNER, WITHOUT_SAMPLES, compile_program

# Rank 0 gathers a byte from each rank and answers. heeler knows a line with `.wait(` for a call to the peers.
WORKER = """
    import os, socket, subprocess, sys, time, types

    def train(rank, size):
        os.environ["PMIX_NAMESPACE"] = str(os.getpid())  # as MPI does when no mpirun started it
        address, fault = "socket" + os.environ.get("MASTER_PORT", ""), os.environ.get("FAULT")
        if rank == 0:
            server = socket.socket(socket.AF_UNIX)
            server.bind(address)
            server.listen()
            links = [server.accept()[0] for _ in range(size - 1)]
        else:
            links = [socket.socket(socket.AF_UNIX)]
            while links[0].connect_ex(address):
                time.sleep(0.01)
        helper = subprocess.Popen(["sleep", "999"])
        os.write(1, f"{rank} {os.getpid()} {helper.pid} ready\\n".encode())
        if rank == 1 and fault == "sleep":
            time.sleep(999)  # <- culprit
        if rank == 1 and fault == "poll":
            while not os.path.exists("never"): time.sleep(0.01)  # <- culprit
        if rank == 1 and fault == "spin":
            while True: pass  # <- culprit
        while True:
            if rank == 1:
                time.sleep(0.4)
            for link in links if rank else []:
                link.send(b".")
            for link in links:
                types.SimpleNamespace(wait=link.recv).wait(1)
            for link in [] if rank else links:
                link.send(b".")

    if __name__ == "__main__":
        train(int(os.environ["RANK"]), 3)
"""
LAUNCH = 'for rank in 0 1 2; do RANK=$rank "$0" worker.py & done; wait'
ALWAYS_LACKING = {"steps", "collectives", "exceptions"}


def launch(lab, fault, port=1, script=LAUNCH, ranks=3):
    lab.write("worker.py", WORKER)
    env = {"FAULT": fault, "MASTER_PORT": port, "WORLD_SIZE": 3}
    job = lab.spawn("sh", "-c", script, sys.executable, env=env)
    job.wait_for_output("ready", ranks)
    return job


def pids(job, rank):
    """Of the rank, and of its helper."""
    return next(
        [int(pid) for pid in words[1:3]]
        for words in map(str.split, job.stdout.splitlines())
        if words[0] == str(rank)
    )


def ask(lab, *targets, patience="2s"):
    asking = [lab.spawn("heeler", "why", "--json", "--for", patience, pid) for pid in targets]
    assert [command.wait().code for command in asking] == [0] * len(asking), asking
    return [json.loads(command.stdout) for command in asking]


def blamed(incident):
    return [culprit["rank"] for culprit in incident["culprits"]]


def lacks(incident):
    return {lack["what"]: lack.get("ranks") for lack in incident["lacks"]}


def test_any_pid_of_a_job_gives_its_verdict_and_not_its_neighbours(lab):
    neighbour = launch(lab, None, port=2)
    job = launch(lab, "sleep")
    for incident in ask(lab, job.pid, *pids(job, 0), *pids(job, 1), pids(job, 2)[0]):
        (culprit,) = incident["culprits"]
        assert (culprit["rank"], culprit["pid"], incident["confidence"]) == (1, pids(job, 1)[0], "likely")
        assert culprit["line"] in marked_lines(lab.folder / "worker.py")
        assert set(lacks(incident)) == ALWAYS_LACKING
    assert blamed(*ask(lab, pids(neighbour, 2)[0], patience="1m")) == []


@pytest.mark.parametrize("fault", ["poll", "spin"])
def test_a_rank_that_is_awake_is_blamed_while_the_others_never_wake(lab, fault):
    (incident,) = ask(lab, launch(lab, fault).pid)
    assert (blamed(incident), incident["confidence"]) == ([1], "likely")
    assert incident["culprits"][0]["line"] in marked_lines(lab.folder / "worker.py")


def test_a_healthy_job_is_running_though_every_look_finds_one_rank_asleep_and_the_rest_waiting(lab):
    job = launch(lab, None)
    (incident,) = ask(lab, job.pid, patience="1m")
    assert (incident["summary"], blamed(incident)) == ("the ranks are running", [])
    text = lab.heeler("why", "--for=1m", job.pid).stdout
    assert re.match(r"heeler: the ranks are running \(\w+ +\d+ [\d:]+\)\n", text)
    assert all(word in text.partition("  lacks ")[2] for word in ALWAYS_LACKING)


@pytest.mark.parametrize(("fault", "culprits"), [("slow", []), ("poll", [1])])
def test_a_wait_that_spins_is_told_from_many_short_ones(lab, fault, culprits):
    source = """
        import ctypes, itertools, os, time, types
        peers = types.SimpleNamespace(wait=ctypes.CDLL("./spin.so").await_file)
        os.write(1, b"ready\\n")
        for step in itertools.count():
            if os.environ["RANK"] == "0":
                peers.wait(b"slow%d" % step)
            else:
                time.sleep(0.3)
                os.symlink("/", os.environ["FAULT"] + str(step))
    """
    spin = "#include <unistd.h>\nvoid await_file(char *name) { while (access(name, F_OK)); }"
    subprocess.run(
        ["cc", "-shared", "-fPIC", lab.write("spin.c", spin), "-o", lab.folder / "spin.so"], check=True
    )
    lab.write("spin.py", source)
    script = 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 "$0" spin.py & done; wait'
    (incident,) = ask(
        lab, launch(lab, fault, script=script, ranks=2).pid, patience="2s" if culprits else "1m"
    )
    assert blamed(incident) == culprits
    assert incident["confidence"] == ("unsure" if culprits else "likely")


def test_a_stopped_rank_is_blamed(lab):
    job = launch(lab, None)
    lab.signal(pids(job, 2)[0], signal.SIGSTOP)
    wait_until(lambda: process_state(pids(job, 2)[0]) == "T", "the rank to stop")
    (incident,) = ask(lab, job.pid)
    assert incident["summary"].startswith("rank 2 is stopped"), incident["summary"]


def test_ranks_whose_launcher_has_gone_find_each_other(lab):
    job = launch(lab, "sleep")
    job.signal(signal.SIGKILL)
    job.wait()
    (incident,) = ask(lab, pids(job, 0)[0])
    assert (blamed(incident), set(lacks(incident))) == ([1], ALWAYS_LACKING)


@pytest.mark.parametrize(("hidden", "culprits"), [(1, []), (2, [1])])
def test_ranks_out_of_sight_are_named_and_make_the_verdict_unsure(lab, hidden, culprits):
    """A rank with no variables is as hard to find as one on another host."""
    elsewhere = f'env -u WORLD_SIZE "$0" -c "import worker; worker.train({hidden}, 3)" & '
    job = launch(lab, "sleep", script=elsewhere + LAUNCH.replace(f" {hidden}", ""))
    (incident,) = ask(lab, job.pid)
    assert (blamed(incident), incident["confidence"], lacks(incident)["ranks"]) == (
        culprits,
        "unsure",
        [hidden],
    )
    assert culprits or "perhaps for rank 1, which cannot be seen" in incident["summary"]
    assert [group["ranks"] for group in incident["groups"] if group.get("state") == "not seen"] == [[hidden]]


def test_a_shell_above_two_jobs_is_not_one_job(lab):
    job = launch(lab, None, script=f"({LAUNCH}) & export MASTER_PORT=2; {LAUNCH}", ranks=6)
    answer = lab.heeler("why", job.pid)
    assert (answer.code, answer.stdout) == (1, "")
    assert "more than one job" in answer.stderr
    assert f"{pids(job, 0)[0]} (rank 0)" in answer.stderr


def test_a_rank_whose_stack_cannot_be_read_is_not_blamed(lab):
    wrapper = compile_program(lab, "without-samples", WITHOUT_SAMPLES)
    compile_program(lab, "spinner", SPINNER)
    waiting = """
        import os, types
        os.write(1, b"ready\\n")
        types.SimpleNamespace(wait=os.read).wait(os.pipe()[0], 1)
    """
    lab.write("wait.py", waiting)
    job = launch(
        lab, None, script='RANK=2 ./spinner & for rank in 0 1; do RANK=$rank "$0" wait.py & done; wait'
    )
    incident = json.loads(lab.spawn(wrapper, "heeler", "why", "--json", "--for=2s", job.pid).wait().stdout)
    assert (blamed(incident), incident["confidence"], lacks(incident)["memory"]) == ([], "unsure", [2])
    assert incident["summary"] == "the job stands still, and rank 2 cannot be read"
    assert "--cap-add PERFMON" in incident["lacks"][0]["detail"]


def test_a_job_that_may_not_be_read_gets_the_reason(lab):
    if os.geteuid() != 0 or not shutil.which("setpriv"):
        pytest.skip("it takes root and setpriv to drop a capability")
    job = launch(lab, "sleep")
    answer = lab.spawn("setpriv", "--bounding-set=-all", "--inh-caps=-all", "heeler", "why", job.pid).wait()
    assert (answer.code, answer.stdout) == (1, "")
    assert f"found no job around pid {job.pid}: " in answer.stderr


def test_a_lone_python_is_judged_with_its_workers(lab):
    source = """
        import multiprocessing, os, time
        def load():
            print(os.getpid(), flush=True)
            time.sleep(999)  # <- culprit
        worker = multiprocessing.get_context("fork").Process(target=load)
        worker.start()
        worker.join()
    """
    script = lab.write("alone.py", source)
    shell = lab.spawn("sh", "-c", '"$@"; true', "-", sys.executable, script)
    shell.wait_for_output("\n")
    for incident in ask(lab, shell.pid, shell.stdout.strip()):
        assert {culprit["line"] for culprit in incident["culprits"]} == marked_lines(script)
        assert incident["snapshot"]["ranks"][0]["pid"] == children_of(shell.pid)[0]
        assert (incident["confidence"], lacks(incident)["numbers"]) == ("unsure", [0])


@pytest.mark.parametrize(
    "command",
    [
        ["run", "--nproc-per-node=3", "worker.py"],
        ["watch", "--", "sh", "-c", f"export WORLD_SIZE=3; {LAUNCH}", sys.executable],
    ],
    ids=["run", "watch"],
)
def test_a_job_of_heelers_answers_for_its_own_processes(lab, command):
    lab.write("worker.py", WORKER)
    shell = lab.spawn("sh", "-c", '"$@"; true', "-", "heeler", *command, env={"FAULT": "sleep"})
    shell.wait_for_output("ready", 3)
    for incident in ask(lab, shell.pid, *pids(shell, 2)):
        assert "lacks" not in incident
        assert [rank["steps"] for rank in incident["snapshot"]["ranks"]] == [0, 0, 0]


def test_a_process_that_is_no_job(lab):
    sleeper = lab.spawn("sleep", 999)
    answer = lab.heeler("why", sleeper.pid)
    assert (answer.code, answer.stdout) == (1, "")
    assert f"`heeler stacks {sleeper.pid}`" in answer.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--for"], "is not a duration"), (["--for=1s"], "at least 2 s"), (["--forever"], "has no option")],
)
def test_bad_arguments(lab, arguments, message):
    answer = lab.heeler("why", *arguments)
    assert (answer.code, answer.stdout) == (2, "")
    assert message in answer.stderr


SOLVER = """
    #include <mpi.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        int rank;
        MPI_Init(&argc, &argv);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        write(1, "ready\\n", 6);
        for (;;) {
            if (rank == 1 && access("hang", F_OK) == 0)
                write(1, "hung\\n", 5), pause(); // # <- culprit
            usleep(20000);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
"""


def test_a_c_program_under_mpirun_runs_and_then_hangs(lab):
    compiler = shutil.which("mpicc.openmpi") or pytest.skip("Open MPI is not installed")
    source = lab.write("solver.c", SOLVER)
    subprocess.run([compiler, "-g", "-w", source, "-o", lab.folder / "solver"], check=True)
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", 2]
    env = {"OMPI_MCA_btl_vader_backing_directory": lab.folder}
    job = lab.spawn("mpirun.openmpi", *options, "./solver", env=env)
    job.wait_for_output("ready", 2)
    assert ask(lab, job.pid, patience="1m")[0]["summary"] == "the ranks are running"
    lab.write("hang", "")
    job.wait_for_output("hung")
    for incident in ask(lab, *lab.processes()):
        (culprit,) = incident["culprits"]
        assert (culprit["rank"], {culprit["line"]}) == (1, marked_lines(source))


TRAINING = """
    import os, time, torch, torch.distributed as dist, torch.multiprocessing as mp
    def train(rank, address):
        dist.init_process_group("gloo", address, rank=rank, world_size=2)
        loader = torch.utils.data.DataLoader(range(10**6), num_workers=1, multiprocessing_context="fork")
        for step, _ in enumerate(loader):
            if step == 1:
                os.write(1, b"ready\\n")
            if rank == 1 and os.path.exists("hang"):
                os.write(1, b"hung\\n")
                time.sleep(999)  # <- culprit
            time.sleep(0.2 * rank)
            dist.all_reduce(torch.ones(1))
    if __name__ == "__main__" and "RANK" in os.environ:
        train(int(os.environ["RANK"]), "env://")
    elif __name__ == "__main__":
        mp.spawn(train, (f"file://{os.getcwd()}/store",), nprocs=2)
"""
TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


@pytest.mark.torch
@pytest.mark.parametrize(
    "launcher",
    [
        pytest.param(TORCHRUN, id="torchrun", marks=pytest.mark.heavy),
        pytest.param([sys.executable], id="spawn"),
    ],
)
def test_a_real_job_runs_and_then_hangs(lab, launcher):
    script = lab.write("train.py", TRAINING)
    job = lab.spawn(*launcher, script)
    job.wait_for_output("ready", 2)
    (healthy,) = ask(lab, job.pid, patience="1m")
    assert (healthy["summary"], blamed(healthy)) == ("the ranks are running", [])

    lab.write("hang", "")
    job.wait_for_output("hung")
    wait_until(lambda: blamed(*ask(lab, job.pid)), "the other rank's wait")
    for incident in ask(lab, *lab.processes()):
        (culprit,) = incident["culprits"]
        assert (culprit["rank"], {culprit["line"]}, incident["confidence"]) == (
            1,
            marked_lines(script),
            "likely",
        )
        assert ("numbers" in lacks(incident)) == (launcher != TORCHRUN)
    assert job.code is None
