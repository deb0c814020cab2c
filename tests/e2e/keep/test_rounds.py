"""Kept state on one node: restarts, the report, `heeler restart`, and what must never be a trap."""

import re
import resource
import signal
import stat
import sys

import pytest
from cluster.network import require_namespaces
from harness import HEELER
from keep.tallying import DIE, Tally, agents_files


@pytest.fixture
def tally(lab):
    return Tally(lab)


def kept_files(job):
    return [link for link, target in agents_files(job).items() if "heeler-kept" in target]


def test_a_killed_job_goes_on_from_its_step_and_the_report_says_so(lab, tally):
    tally.order(20, 1, DIE)
    options = ["--max-restarts=1", "--keep-every=1", "--rdzv-id=night", "--nproc-per-node=2"]
    job = lab.start(*options, tally.script, "--api-token", "hunter2hunter2")
    job.wait_for_output("resumed at step")
    tally.await_steps()  # The first copy closes the files that it has resumed from.
    assert {stat.S_IMODE(link.stat().st_mode) for link in kept_files(job)} == {0o600}
    last = tally.finish(job)
    assert last["resumed"] == {
        "step": last["resumed"]["step"],
        "from": "memory",
        "exact": True,
        "reason": None,
    }
    assert 18 <= last["resumed"]["step"] <= 20
    assert last["steps_repeated"] <= 2
    report = job.report
    assert "resumed" not in report["attempts"][0]
    assert report["time_spent"]["repeated_s"] <= report["time_spent"]["steps_s"]
    assert (report["command"], report["run_id"]) == (
        [str(tally.script), "--api-token", "[redacted]"],
        "night",
    )
    assert (
        f"attempt 1 at step {last['resumed']['step']}, from memory"
        in lab.heeler("report", job.report_path).stdout
    )


def test_a_job_that_keeps_nothing_has_no_store_and_is_restarted_only_by_force(lab):
    script = lab.write("idle.py", "import signal; print('up'); signal.pause()")
    job = lab.start(script)
    job.wait_for_output("up\n")
    assert not kept_files(job)
    refused = lab.heeler("restart", job.pid)
    assert refused.code == 1
    assert "it keeps no state" in refused.stderr
    assert lab.heeler("restart", "--force", job.pid).code == 0
    job.wait_for_output("up\n", 2)


@pytest.mark.parametrize("options", [[], ["--warm", "--keep-every=7"]], ids=["auto", "warm"])
def test_restart_picks_up_an_edit_and_makes_each_step_once(lab, tally, options):
    job = tally.start(*options)
    tally.await_steps()
    tally.script.write_text(tally.script.read_text().replace('"first"', '"second"'))
    asked = lab.heeler("restart", job.pid)
    assert (asked.code, asked.stderr) == (0, "")
    tally.await_steps()
    last = tally.finish(job)
    step = last["resumed"]["step"]
    assert f"restarting from step {step}" in asked.stdout
    assert (job.report["restarts"], job.incidents, last["steps_repeated"]) == (0, [], 0)
    for rank in range(2):
        lines = tally.lines(rank)
        assert [line[:2] for line in lines] == [
            [str(each), "first" if each < step else "second"] for each in range(len(lines))
        ]


@pytest.mark.parametrize(
    "edit", ["this is no Python", "print('stuck', flush=True); __import__('signal').pause()"]
)
def test_an_edit_that_breaks_the_script_loses_no_step(lab, tally, edit):
    job = tally.start()
    tally.await_steps()
    sound = tally.script.read_text()
    tally.script.write_text(edit)
    assert lab.heeler("restart", job.pid).code == 0
    if "stuck" in edit:
        job.wait_for_output("stuck", 2)
        job.signal(signal.SIGINT)
    assert job.wait().code == (130 if "stuck" in edit else 1)
    (folder,) = lab.folder.glob("heeler-kept-*")
    assert f"is in {folder}; to go on from it, give that folder to --keep-dir" in job.stderr
    tally.script.write_text(sound)
    again = tally.start("--keep-dir", folder)
    tally.await_steps()
    assert tally.finish(again)["resumed"]["from"] == "disk"
    for steps in map(tally.steps, range(2)):
        assert steps == list(range(len(steps)))


def test_a_job_that_always_fails_at_one_step_is_told_so_and_ends(lab, tally):
    tally.script.write_text(
        tally.script.read_text().replace('    own["steps"] +=', '    1 / (9 - step)\n    own["steps"] +=')
    )
    job = tally.start("--max-restarts=50", "--keep-every=1", ranks=1).wait()
    assert (job.code, job.report["restarts"]) == (1, 2)
    assert "3 attempts in a row have failed at the same step, after step 9" in job.stderr
    assert (job.incidents[-1]["repeats"], job.incidents[-1]["repeated_step"]) == (3, 9)
    assert not list(lab.folder.glob("heeler-kept-*"))


def test_a_job_that_has_made_no_copy_gets_its_restarts(lab):
    """It may be getting on by checkpoints of its own."""
    source = """
        import heeler, os
        heeler.keep({})
        assert os.environ["HEELER_RESTART_COUNT"] == "4"
    """
    job = lab.run("--max-restarts=4", lab.write("train.py", source))
    assert (job.code, job.report["restarts"]) == (0, 4), job


def test_kills_that_happen_to_come_at_one_step_do_not_end_a_job(tally):
    again = f"Path('at.9.0').write_text(code) if int(os.environ['HEELER_RESTART_COUNT']) < 3 else 0; {DIE}"
    tally.order(9, 0, again)
    job = tally.start("--max-restarts=50", "--keep-every=1", ranks=1)
    tally.finish(job, resumed=4)
    assert job.report["restarts"] == 4


def test_state_that_is_not_finite_never_replaces_state_that_is(lab):
    source = """
        import heeler, numpy
        state = {"weights": numpy.zeros(3)}
        kept = heeler.keep(state)
        for step in kept.loop(range(20)):
            state["weights"] += float("nan") if step == 10 and not kept.resumed else 1
        assert state["weights"].tolist() == [20] * 3
    """
    job = lab.run("--max-restarts=1", "--keep-every=1", lab.write("train.py", source))
    assert job.code == 0, job
    assert job.stderr.count("is not finite") == 1
    assert job.report["attempts"][1]["resumed"]["step"] == 10


def test_too_little_memory_is_found_before_a_copy_and_the_job_goes_on(lab):
    require_namespaces()
    source = """
        import heeler
        kept = heeler.keep({"large": "x" * 10_000_000})
        print(sum(kept.loop(range(5))))
    """
    lab.write("train.py", source)
    lab.write("meminfo", "MemTotal: 100000 kB\nMemAvailable: 20000 kB\n")
    command = f"mount --bind meminfo /proc/meminfo && exec {HEELER} run --keep-every=1 train.py"
    job = lab.spawn("unshare", "--mount", "sh", "-c", command).wait()
    assert (job.code, job.stdout) == (0, "10\n"), job
    assert re.fullmatch(
        r".*without keeping its state: two .* need 2\d\.\d MB .* only 15.4 MB is free\n", job.stderr
    )


def test_a_limit_on_the_size_of_files_turns_keeping_off(lab):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (32 << 20, 32 << 20))

    source = """
        import heeler
        kept = heeler.keep({"large": "x" * (40 << 20)})
        print(sum(kept.loop(range(5))))
    """
    job = lab.run("--keep-every=1", lab.write("train.py", source), preexec_fn=limit)
    assert (job.code, job.stdout) == (0, "10\n"), job
    assert job.stderr.count("goes on without keeping its state") == 1


def test_a_watched_launchers_own_restart_goes_on_from_the_step(lab, tally):
    launcher = """
        import os, subprocess, sys
        for _ in range(2):
            variables = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
            ranks = [
                subprocess.Popen([sys.executable, "train.py"], env={**os.environ, **variables, "RANK": rank})
                for rank in "01"
            ]
            if ranks[1].wait():
                ranks[0].terminate()
            if not any([rank.wait() for rank in ranks]):
                break
        else:
            sys.exit(1)
    """
    tally.order(20, 1, DIE)
    job = lab.watch("--keep-every=1", "--", sys.executable, lab.write("launcher.py", launcher))
    assert 18 <= tally.finish(job)["resumed"]["step"] <= 20


@pytest.mark.parametrize(
    ("options", "complaint"),
    [(["--keep-every=0"], "a number of steps"), (["--keep", "--no-hooks"], "cannot go with --no-hooks")],
)
def test_bad_options(tally, options, complaint):
    job = tally.start(*options).wait()
    assert job.code == 2
    assert complaint in job.stderr
