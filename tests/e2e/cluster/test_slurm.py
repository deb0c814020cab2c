"""heeler under a real Slurm."""

import json

import pytest
from cluster.slurm import Slurm
from cluster.stage import column, culprit_ranks
from guide import GUIDES, follow
from harness import ROOT, wait_until

SBATCH = ROOT / "examples/clusters/job.sbatch"
NODES = ["node08", "node09", "node10"]


@pytest.fixture
def slurm(network, request):
    cluster = Slurm(network, getattr(request, "param", "linuxproc"))
    yield cluster
    cluster.close()


# The first signals a task alone, and the second all its descendants too.
either_tracker = pytest.mark.parametrize("slurm", ["cgroup", "linuxproc"], indirect=True)


def await_state(slurm, job, state):
    wait_until(lambda: slurm.show(job)["JobState"] == state, lambda: f"{state}, not {slurm.show(job)}")
    return slurm.show(job)


def test_srun_needs_no_flags(stage, slurm):
    step = slurm.login.spawn("srun", "--nodes=3", "--label", "heeler", "run", "train.py")
    workers = stage.await_workers(3)
    assert column(workers, "host") == NODES
    assert set(column(workers, "MASTER_ADDR")) == {"node08"}
    stage.order(7, rank=2)
    assert step.wait().code == 7
    assert all(f"{task}: heeler: crash: rank 2" in step.stderr for task in range(3)), step


def test_the_guide_works_as_it_is_written(lab, slurm):
    follow(GUIDES / "cluster.md", lab, slurm.login)


def test_a_batch_script_is_one_node_and_each_of_its_steps_a_job(stage, slurm):
    job = slurm.submit("--nodes=3", "--wrap", "heeler run train.py; srun -N2 -n2 -r1 heeler run train.py")
    assert column(stage.await_workers(1), "WORLD_SIZE") == ["1"]
    stage.order(0)
    assert column(stage.await_workers(2), "host") == NODES[1:]
    await_state(slurm, job, "COMPLETED")


@either_tracker
def test_the_example_checkpoints_at_the_time_limit_and_is_requeued(lab, stage, slurm):
    job = slurm.submit(SBATCH, "--nproc-per-node=1", "--report=report.json", "train.py", "--heed-warning")
    first = stage.await_workers(3)
    assert "HEELER_TOKEN" not in first[0]
    slurm.ask("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    wait_until(lambda: len(stage.noted("warned")) >= 3, "Slurm's warning")
    stage.order(75)
    await_state(slurm, job, "PENDING")
    assert stage.noted("warned") == [0, 1, 2]
    assert json.loads((lab.folder / "report.json").read_text())["restarts"] == 0

    (stage.folder / "order.0.all").unlink()
    slurm.ask("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    second = stage.await_workers(3)
    assert {(w["SLURM_RESTART_COUNT"], w["TORCHELASTIC_RESTART_COUNT"]) for w in second} == {("1", "0")}
    assert second[0]["TORCHELASTIC_RUN_ID"] != first[0]["TORCHELASTIC_RUN_ID"]
    stage.order(3, rank=1)
    stage.await_workers(3)
    stage.order(0, attempt=1)
    await_state(slurm, job, "COMPLETED")
    assert culprit_ranks(json.loads((lab.folder / "report.json").read_text())["incidents"][0]) == [1]


@either_tracker
@pytest.mark.parametrize(("scancel", "code"), [([], 143), (["--signal=USR1"], 138)])
def test_workers_that_slurm_ends_are_not_blamed_or_restarted(lab, stage, slurm, scancel, code):
    run = "heeler run --max-restarts 3 --report report$SLURM_PROCID.json train.py"
    job = slurm.submit("--nodes=3", "--wrap", f"srun sh -c 'exec {run}'")
    stage.await_workers(3)
    slurm.ask("scancel", *scancel, job)
    await_state(slurm, job, "FAILED" if scancel else "CANCELLED")
    for node in range(3):
        report = json.loads((lab.folder / f"report{node}.json").read_text())
        assert (report["outcome"], report["exit_code"], report["incidents"]) == ("interrupted", code, [])


@either_tracker
def test_each_rank_gets_one_sigterm_from_scancel(lab, slurm):
    source = """
import os, signal, time
notes = open(f"rank{os.environ['RANK']}.log", "a", 1)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", file=notes)
patience = 1000
while signal.sigtimedwait([signal.SIGTERM], patience):
    print("SIGTERM", file=notes)
    patience = 3
"""

    def notes():
        return [file.read_text().split() for file in lab.folder.glob("rank?.log")]

    run = f"srun heeler run --nproc-per-node=2 {lab.write('count.py', source)}"
    job = slurm.submit("--nodes=2", "--wrap", run)
    wait_until(lambda: notes() == [["ready"]] * 4, "the ranks")
    slurm.ask("scancel", job)
    await_state(slurm, job, "CANCELLED")
    assert notes() == [["ready", "SIGTERM"]] * 4
