"""heeler drill, on jobs that recover well and badly."""

import json
import signal
from pathlib import Path

import pytest
from harness import HEELER, process_state, wait_until
from operating.common import COLOUR, on_terminal

# The last rank alone makes steps, so that no other can hide its hang or end the job.
TRAIN = """
    import itertools, os, sys, time
    from pathlib import Path
    import heeler
    if int(os.environ["RANK"]) + 1 < int(os.environ["WORLD_SIZE"]):
        time.sleep(999)
    saved = Path("saved state")
    done = int(saved.read_text()) if "loads" in sys.argv and saved.exists() else 0
    Path("cache").exists() and Path("cache").read_text()
    Path("cache").write_text("larger than the checkpoint")
    print("the job's own output")
    for step in itertools.count(1 if "renumbers" in sys.argv else done + 1):
        heeler.beat(step) if "numbers" in sys.argv else heeler.beat()
        if step % 4 == 0:
            saved.write_text("torn" if "tears" in sys.argv else str(step))
        time.sleep(0.01)
"""


def drill(lab, *options, script=TRAIN, arguments=(), code=0):
    done = lab.heeler("drill", "--json", *options, lab.write("train.py", script), *arguments)
    assert done.code == code, done
    assert not lab.processes()
    return json.loads(done.stdout)


def column(answer, name):
    return [fault.get(name) for fault in answer["faults"]]


@pytest.mark.parametrize(
    ("arguments", "resumed", "first_steps", "checkpoint", "lost"),
    [
        ("loads numbers", None, [5, 9], "saved state", 2),
        ("loads", None, [None, None], "saved state", None),
        ("numbers", False, [1, 1], None, 6),
        ("", False, [None, None], None, 6),
        ("loads numbers renumbers", False, [1, 1], "saved state", 6),
    ],
)
def test_without_a_model_it_can_only_tell_beginning_again(
    lab, arguments, resumed, first_steps, checkpoint, lost
):
    answer = drill(lab, "--faults", "kill,raise", "--every", 6, arguments=arguments.split())
    assert column(answer, "resumed") == [resumed] * 2, answer
    assert column(answer, "first_step") == first_steps
    assert column(answer, "checkpoint") == [checkpoint] * 2
    assert column(answer, "lost_steps") == [lost] * 2
    assert all(0 <= fault["noticed_s"] <= fault["recovered_s"] for fault in answer["faults"])
    assert any("raise --every" in advice for advice in answer["advice"]) == (resumed is False)
    assert "the job's own output" in Path(answer["folder"], "output.log").read_text()


def test_a_job_that_keeps_its_state_loses_two_steps_at_most(lab):
    script = """
        import time, heeler
        kept = heeler.keep({})
        for step in kept.loop(range(1, 10**9)):
            heeler.beat(step)
            time.sleep(0.01)
    """
    answer = drill(lab, "--faults", "kill,raise,preempt", "--every", 6, "--keep-every", 1, script=script)
    *restarted, preempted = answer["faults"]
    for fault in restarted:
        assert (fault["resumed"], fault["kept"]["from"], fault["kept"]["exact"]) == (True, "memory", True)
        assert fault["lost_steps"] == fault["step"] - fault["first_step"] <= 2, answer
    assert (preempted["resumed"], preempted["first_step"]) == (False, 1), answer
    assert preempted["lost_steps"] >= preempted["step"]
    assert any("--keep-dir" in advice for advice in answer["advice"])


def test_inject_gives_the_series_and_runs_options_apply(lab):
    series = "segv:rank=1,step=3;spin:rank=1,step=+3"
    options = ["--nproc-per-node", 2, "--hang-timeout", 1, "--grace", 0, "--report", "own.json"]
    answer = drill(lab, "--inject", series, *options, "--max-restarts", 1)
    assert column(answer, "fault") == series.split(";")
    assert (column(answer, "blamed"), column(answer, "right_culprit")) == ([[1], [1]], [True, True])
    assert not any("--max-restarts" in advice or "hangs" in advice for advice in answer["advice"])
    assert json.loads((lab.folder / "own.json").read_text())["incident_counts"] == {"crash": 1, "hang": 1}


def test_a_checkpoint_that_cannot_be_loaded_is_found_out(lab):
    answer = drill(lab, "--faults", "kill,kill,kill", "--every", 6, arguments=["loads", "tears"], code=1)
    assert (column(answer, "fired"), column(answer, "recovered_s")) == ([True, False, False], [None] * 3)
    first, second, _ = column(answer, "problem")
    assert first.startswith("the job failed after the restart, before a step: rank 0"), answer
    assert second.startswith("the job failed before the fault: ")
    assert "ValueError" in first


def test_a_death_during_a_save_tears_what_is_written_in_place(lab):
    answer = drill(lab, "--faults", "save", "--every", 6, arguments=["loads"])
    assert (column(answer, "step"), column(answer, "blamed")) == ([8], [[0]]), answer
    assert "after the restart, before a step: rank 0" in column(answer, "problem")[0]


def test_a_job_that_never_saves_does_not_hold_up_the_rest(lab):
    script = "import time, heeler\nwhile True:\n    heeler.beat()\n    time.sleep(0.001)"
    answer = drill(lab, "--faults", "save,kill", "--every", 3, script=script)
    assert (column(answer, "skipped"), column(answer, "fired")) == ([True, None], [False, True]), answer


def test_a_preempted_job_is_told_and_started_anew(lab):
    script = """
        import itertools, os, signal, sys, time, heeler
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(open("next", "w").write(str(step + 1000)) and 0))
        for step in itertools.count(int(open("next").read()) if os.path.exists("next") else 1):
            heeler.beat(step)
            time.sleep(0.01)
    """
    answer = drill(lab, "--faults", "preempt,kill,preempt", "--every", 3, script=script)
    assert column(answer, "preempted") == [True, None, True], answer
    assert [step // 1000 for step in column(answer, "first_step")] == [1, 1, 2]


def test_a_new_job_takes_over_from_one_that_is_not_restarted(lab):
    answer = drill(lab, "--faults", "exit,kill", "--every", 3, "--no-restart-on", 1)
    assert column(answer, "problem") == ["the job was not restarted", None], answer
    assert column(answer, "right_culprit") == [True, True]


def test_a_fault_that_the_script_swallows_does_not_hold_up_the_rest(lab):
    script = """
        import contextlib, time, heeler
        while True:
            with contextlib.suppress(RuntimeError):
                heeler.beat()
            time.sleep(0.1)
    """
    answer = drill(lab, "--faults", "raise,kill", "--every", 3, script=script)
    assert column(answer, "problem") == ["the job went on making progress, so nothing was restarted", None]
    assert column(answer, "right_culprit") == [None, True]


def test_a_hang_before_the_first_step_does_not_hold_up_the_drill(lab):
    answer = drill(
        lab, "--inject", "stop:time=100ms", "--hang-timeout=1", script="import time; time.sleep(999)"
    )
    assert "only --startup-timeout" in column(answer, "problem")[0]


def test_a_job_that_is_too_short(lab):
    done = lab.heeler("drill", lab.write("train.py", "import heeler; heeler.beat()"))
    assert (done.code, done.stdout.count("never")) == (1, 7), done
    assert "the job finished before the fault" in done.stdout
    assert "a lower --every" in done.stderr


def test_a_program_with_no_hooks_and_no_numbers(lab):
    loop = "while :; do heeler beat; sleep 0.05; done"
    done = lab.heeler("drill", "--faults", "kill", "--every", 3, "--no-python", "sh", "-c", loop)
    assert done.code == 0, done
    assert done.stdout.splitlines()[1].endswith("cannot tell")


def test_a_terminal_has_one_changing_line(lab):
    script = lab.write("train.py", TRAIN)
    text = on_terminal(lab, "drill", "--faults", "kill", "--every", 30, script)
    progress, _, table = text.rpartition("\r\x1b[K")
    assert progress.count("\n") == 2, text
    assert "\r\x1b[K[1/1] kill:rank=0,step=+30: " in progress
    assert COLOUR.sub("", table).startswith("fault ")
    assert "\x1b[1;31mbegan again" in table


def start_long_drill(lab):
    script = lab.write("train.py", TRAIN)
    job = lab.spawn(HEELER, "drill", "--inject", "kill:step=3;kill:step=+99999", script, process_group=0)
    job.wait_for_output("[2/2]")
    return job


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_job_and_keeps_what_is_known(lab, number):
    job = start_long_drill(lab)
    job.signal(number)
    job.wait()
    if number == signal.SIGKILL:
        wait_until(lambda: not lab.processes(), "the job's end")
    else:
        assert (job.code, lab.processes()) == (128 + number, []), job
        assert "yes, rank 0" in job.stdout


def test_ctrl_z_suspends_the_job_too(lab):
    job = start_long_drill(lab)
    rank = json.loads(lab.heeler("why", "--json", lab.folder / "train.py").stdout)["snapshot"]["ranks"][0][
        "pid"
    ]
    job.signal_group(signal.SIGTSTP)
    wait_until(lambda: process_state(rank) == "T", "the rank to stop")


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        ("--faults slow train.py", 2, "'slow' is not kill, segv,"),
        ("--faults= train.py", 2, "--faults needs a kind"),
        (f"--faults {','.join(['kill'] * 17)} train.py", 2, "at most 16 faults"),
        ("--every 2 train.py", 2, "--every '2'"),
        ("--every 9 --inject kill:step=3 train.py", 2, "cannot go with"),
        ("--inject slow train.py", 2, "faults that end an attempt"),
        ("--inject kill:step=3,attempt=1 train.py", 2, "leave out attempt="),
        ("--inject kill:step=3;exit:step=9 train.py", 2, "as in step=+25"),
        ("--nnodes 2 train.py", 2, "several nodes need --allow-network"),
        ("--faults lose-leader train.py", 2, "needs a job of several"),
        ("", 2, "name a script"),
        ("missing.py", 127, "missing.py"),
    ],
)
def test_bad_usage_starts_nothing(lab, arguments, code, complaint):
    lab.write("train.py", "")
    done = lab.heeler("drill", *arguments.split())
    assert (done.code, done.stdout) == (code, ""), done
    assert complaint in done.stderr
    assert not list(lab.folder.glob("heeler-drill-*"))


@pytest.mark.torch
def test_an_unmodified_ddp_script(lab):
    script = """
        import itertools, os, time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        if os.path.exists("model.pt"):
            model.load_state_dict(torch.load("model.pt"))
        for step in itertools.count(1):
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            if step == 3 and dist.get_rank() == 0:
                torch.save(model.state_dict(), "model.pt")
    """
    answer = drill(lab, "--nproc-per-node", 2, "--warm", "--faults", "kill,raise", script=script)
    assert column(answer, "blamed") == [[1], [0]], answer
    assert (column(answer, "resumed"), column(answer, "checkpoint")) == ([True] * 2, ["model.pt"] * 2)


@pytest.mark.torch
def test_only_restored_weights_are_resuming(lab):
    script = """
        import itertools, os, time, torch, heeler
        attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
        os.path.exists("tokens.pt") or torch.save(torch.randn(999, 8), "tokens.pt")
        tokens = torch.load("tokens.pt")
        torch.manual_seed(0)
        model = torch.nn.Linear(8, 1)
        done, weights = torch.load("model.pt") if attempt else (0, None)
        if attempt == 1:
            model.load_state_dict(weights)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in itertools.count(done + 1):
            model(tokens).sum().backward()
            optimizer.step()
            heeler.beat(step)
            if step % 4 == 0:
                torch.save((step, model.state_dict()), "model.pt")
    """
    options = ["--warm", "--faults", "kill,kill,save", "--every", 6]
    done = lab.heeler("drill", *options, lab.write("train.py", script))
    rows = done.stdout.splitlines()
    assert rows[1].endswith("resumed at step 5 from model.pt, with 2 steps lost"), done
    assert rows[2].endswith("lost its weights at step 9, though it read model.pt, with 10 steps lost")
    assert "during=save: the job failed after the restart" in done.stdout
