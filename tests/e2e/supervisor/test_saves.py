"""No stop cuts a save off, and a verdict names the checkpoint that a death has torn."""

import signal

import pytest
from harness import wait_until

PRELUDE = """
import os, signal, sys, time, heeler
rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])

def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)

def write_until_told(file):
    print("saving")
    while not os.path.exists("finish"):
        file.write(b"x")
        time.sleep(0.02)
    file.write(b"whole")

if rank == 1:
    await_file("die")
    sys.exit(3)
"""
SAVERS = {
    "section": """with heeler.section("save"):
    print("saving"); await_file("finish")
    open("model", "w").write("whole")
""",
    "file in any section": 'with heeler.section("x"), open("model", "wb", 0) as f: write_until_told(f)',
    "file after a step": 'heeler.beat()\nwith open("model", "wb", 0) as f: write_until_told(f)',
    "bare file": """with open("model.pt.tmp", "wb", 0) as f: write_until_told(f)
os.rename("model.pt.tmp", "model")
""",
}


def start(lab, source, *options):
    return lab.start("--nproc-per-node", 2, *options, lab.write("job.py", PRELUDE + source))


def stop(lab, job, how):
    """Returns the exit code that should follow."""
    if how == "crash":
        lab.write("die", "")
        return 3
    job.signal(how)
    return 128 + how


@pytest.mark.parametrize("how", ["crash", signal.SIGTERM])
@pytest.mark.parametrize("saver", SAVERS)
def test_a_save_is_left_to_finish(lab, saver, how):
    job = start(lab, SAVERS[saver] + "\ntime.sleep(1000)")
    job.wait_for_output("saving")
    code = stop(lab, job, how)
    job.wait_for_output("waiting up to 10 min for rank 0 to finish saving")
    lab.write("finish", "")
    assert job.wait().code == code
    assert (lab.folder / "model").read_text().endswith("whole")
    assert "incomplete" not in job.stderr


def test_an_idle_rank_goes_while_another_saves(lab):
    job = lab.start(
        "--nproc-per-node",
        2,
        lab.write(
            "job.py",
            PRELUDE.replace('await_file("die")', 'print(f"idle {os.getpid()} "); time.sleep(1000)')
            + SAVERS["section"],
        ),
    )
    job.wait_for_output("idle")
    job.wait_for_output("saving")
    idle = int(job.stdout.split("idle")[1].split()[0])
    job.signal(signal.SIGTERM)
    job.wait_for(lambda: idle not in lab.processes(), "the idle rank's end")
    lab.write("finish", "")
    assert job.wait().code == 143
    assert (lab.folder / "model").read_text() == "whole"


@pytest.mark.parametrize("name", ['"last.pt"', 'f"{step}.pt"'])
@pytest.mark.parametrize("around", ['heeler.section("save")', "open(os.devnull)"])
def test_a_rank_does_not_run_on_into_its_next_save(lab, name, around):
    source = f"""for step in range(10**6):
    heeler.beat()
    with {around}, open({name}, "wb", 0) as f:
        write_until_told(f)
        time.sleep(0.05)
        f.write(b".")
"""
    job = start(lab, source)
    job.wait_for_output("saving")
    stop(lab, job, "crash")
    job.wait_for_output("waiting up to")
    lab.write("finish", "")
    assert (job.wait().code, job.stdout) == (3, "saving\n")
    (saved,) = lab.folder.glob("*.pt")
    assert saved.read_text().endswith("whole.")


def test_the_files_of_one_checkpoint_all_get_written(lab):
    source = """for name in "model.pt", "optimizer.pt", "shard1.pt", "shard2.pt":
    with open(name, "wb", 0) as f: write_until_told(f)
time.sleep(1000)
"""
    job = start(lab, source)
    job.wait_for_output("saving")
    stop(lab, job, "crash")
    job.wait_for_output("waiting up to")
    lab.write("finish", "")
    assert job.wait().code == 3
    assert [file.read_text()[-5:] for file in lab.folder.glob("*.pt")] == ["whole"] * 4


@pytest.mark.parametrize("how", ["crash", signal.SIGTERM])
@pytest.mark.parametrize("hooks", [[], ["--no-hooks"]])
def test_a_handler_writes_on_past_its_time_and_keeps_its_children(lab, hooks, how):
    source = """import subprocess
loader = subprocess.Popen(["sleep", "1000"])
def save(*_):
    with open("model", "wb", 0) as f: write_until_told(f)
    print("loader:", loader.poll())
    sys.exit()
signal.signal(signal.SIGTERM, save)
print("ready"); await_file("never")
"""
    job = start(lab, source, "--grace", 2, "--shutdown-timeout", 2, *hooks)
    job.wait_for_output("ready")
    code = stop(lab, job, how)
    job.wait_for_output(f"to finish writing {lab.folder / 'model'}")
    lab.write("finish", "")
    assert job.wait().code == code
    assert (lab.folder / "model").read_text().endswith("whole")
    assert "loader: None" in job.stdout
    assert lab.processes() == []


def test_a_rank_that_ignores_the_signal_and_logs_gets_only_the_grace(lab):
    source = """signal.signal(signal.SIGTERM, signal.SIG_IGN)
log = open("train.log", "w")
while True:
    print("step"); print("step", file=log, flush=True); time.sleep(0.02)
"""
    job = start(lab, source, "--grace", 1)
    job.wait_for_output("step")
    stop(lab, job, "crash")
    assert job.wait().code == 3
    assert "waiting up to" not in job.stderr


@pytest.mark.parametrize("stuck", ["time.sleep(1000)", "while True: pass"])
def test_a_save_that_is_the_hang_is_not_waited_for(lab, stuck):
    source = f'heeler.beat()\nwith heeler.section("save"), open("model", "wb"):\n    {stuck}'
    job = start(lab, source, "--hang-timeout", 4, "--save-timeout", "1h")
    assert job.wait().code == 124
    assert job.incidents[-1]["torn"] == [{"rank": 0, "path": str(lab.folder / "model"), "attempt": 0}]
    assert "waiting up to" not in job.stderr


def test_a_save_that_outlasts_the_hang_timeout_is_finished(lab):
    job = start(lab, "heeler.beat()\n" + SAVERS["bare file"] + "time.sleep(1000)", "--hang-timeout", 1)
    job.wait_for_output("waiting up to")
    lab.write("finish", "")
    assert job.wait().code == 124
    assert (lab.folder / "model").read_text().endswith("whole")


@pytest.mark.parametrize("how", ["crash", signal.SIGTERM])
def test_a_save_past_its_bound_is_ended_and_named(lab, how):
    source = 'with heeler.section("save"), open("model", "wb", 0) as f: write_until_told(f)'
    job = start(lab, source, "--save-timeout", 1)
    job.wait_for_output("saving")
    code = stop(lab, job, how)
    assert job.wait().code == code
    after = job.stderr.split("--save-timeout has run out")[1]
    assert str(lab.folder / "model") in after and "may be incomplete" in after


RESUMING = """if attempt == 0:
    with heeler.section("save"), open("model", "wb", 0) as f:
        f.write(b"ha")
        signal.raise_signal(signal.SIGKILL)
"""


def test_attempts_that_fail_on_a_torn_checkpoint_name_it_and_end_the_job(lab):
    job = start(lab, RESUMING + 'int(open("model").read())', "--max-restarts", 9).wait()
    torn = {"rank": 0, "path": str(lab.folder / "model"), "attempt": 0}
    assert [(i.get("torn"), i.get("failed_on")) for i in job.incidents] == [
        ([torn], None),
        (None, torn),
        (None, torn),
    ]
    assert all(torn["path"] in verdict for verdict in job.stderr.split("heeler: crash")[1:])
    assert "not starting again" in job.stderr


def test_another_failure_is_not_laid_on_a_torn_checkpoint(lab):
    job = start(lab, RESUMING + 'int("a model_name")', "--max-restarts", 3).wait()
    assert [incident.get("failed_on") for incident in job.incidents] == [None] * 4


def test_a_schedulers_warning_waits_for_the_save(lab):
    script = lab.write("job.py", PRELUDE + SAVERS["section"] + "time.sleep(1000)")
    job = lab.start(script, env={"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0})
    job.wait_for_output("saving")
    job.signal(signal.SIGUSR1)
    job.wait_for_output("waiting up to")
    lab.write("finish", "")
    assert job.wait().code == 128 + signal.SIGUSR1
    assert (lab.folder / "model").read_text() == "whole"


def test_a_bare_file_that_a_stop_has_to_end_is_named(lab):
    job = start(lab, SAVERS["bare file"], "--save-timeout", 1)
    job.wait_for_output("saving")
    stop(lab, job, "crash")
    assert [torn["path"] for torn in job.wait().incidents[0]["torn"]] == [str(lab.folder / "model.pt.tmp")]


def test_a_file_for_each_sample_does_not_hold_a_stop_for_long(lab):
    source = """heeler.beat()
for sample in range(10**6):
    with open(f"{sample}.png", "w") as f: f.write("whole")
    print("sampling")
    time.sleep(0.05)
"""
    job = start(lab, source)
    job.wait_for_output("sampling")
    job.signal(signal.SIGTERM)
    assert job.wait().code == 143
    assert {file.read_text() for file in lab.folder.glob("*.png")} == {"whole"}


def test_a_save_outlasts_the_guardian(lab):
    job = start(lab, SAVERS["section"] + "time.sleep(1000)")
    job.wait_for_output("saving")
    job.signal(signal.SIGKILL)
    wait_until(lambda: "to finish saving" in job.stderr, "the wait for the save")
    lab.write("finish", "")
    wait_until(lambda: not lab.processes(), "the job's end")
    assert (lab.folder / "model").read_text() == "whole"
