"""What heeler notices unasked in a job that runs on, and how it books the job's time."""

import json

import pytest
from harness import marked_lines
from operating.common import needs_unshare, status_when, valid


def notice(job, kind, words):
    """The report and the terminal are written by different threads, so either may be first."""
    (incident,) = job.wait_for(lambda: [i for i in job.incidents if i["kind"] == kind], kind)
    job.wait_for(lambda: words in job.stderr, repr(words))
    return incident


def test_a_slowdown_names_its_line(lab):
    """The first profile falls into a pause, and so must not be what the slow steps are compared with."""
    source = """
        import itertools, os, time, heeler
        for step in itertools.takewhile(lambda _: not os.path.exists("go"), itertools.count()):
            time.sleep(0.1)
            if step == 26:
                time.sleep(4)
            if step > 130:
                time.sleep(0.08)  # <- culprit
            heeler.beat()
    """
    script = lab.write("job.py", source)
    job = lab.start("--nproc-per-node", 2, script)
    incident = notice(job, "slowdown", "a step now takes")
    lab.write("go", "")
    assert {(c["file"], c["line"]) for c in incident["culprits"]} == {(str(script), *marked_lines(script))}
    assert incident["action"] == "reported"
    assert job.wait().code == 0 and valid(job.report)["incident_counts"]["slowdown"] == 1
    replayed = json.loads(lab.heeler("report", "--replay", "--json", job.report_path).stdout)
    assert replayed["incidents"][0]["culprits"] == incident["culprits"]


def test_memory_that_grows_names_the_rank_and_the_time_left(lab):
    """The host is made to look nearly full, so that a small leak will do.

    Rank 0 only maps more and more of what is there already, and rank 1 has forks that share its memory.
    """
    source = """
        import itertools, mmap, multiprocessing, os, time, heeler
        kept, data = [], mmap.mmap(-1, 1 << 30)
        for step in itertools.takewhile(lambda _: not os.path.exists("go"), itertools.count()):
            batch = b"x" * (500_000 if os.environ["RANK"] == "1" else 20_000_000)
            if os.environ["RANK"] == "1":
                kept.append(batch)
                if step % 4 == 0:
                    multiprocessing.get_context("fork").Process(target=time.sleep, args=[0.6]).start()
            else:
                data[step * 500_000 : (step + 1) * 500_000]
            time.sleep(0.05)
            heeler.beat()
    """
    lab.write("meminfo", "MemTotal: 8000000 kB\nMemAvailable: 500000 kB\n")
    command = 'mount --bind meminfo /proc/meminfo && exec heeler run --report r.json "$@"'
    arguments = ["--nproc-per-node", 2, lab.write("job.py", source)]
    job = lab.spawn(
        *needs_unshare("--mount"), "sh", "-c", command, "sh", *arguments, report_path=lab.folder / "r.json"
    )
    incident = notice(job, "memory", "will reach the host's limit in about")
    lab.write("go", "")
    leak = incident["snapshot"]["symptoms"]["leak"]
    assert [culprit["rank"] for culprit in incident["culprits"]] == [1]
    assert "is_copied" not in leak
    assert leak["rate"] < 1.5 * 500_000 / 0.05
    assert leak["left_s"] == pytest.approx(512e6 / leak["rate"], rel=0.01)
    assert job.wait().code == 0 and valid(job.report)["incident_counts"]["memory"] == 1


@pytest.mark.torch
@pytest.mark.parametrize(("policy", "code", "action"), [("report", 0, "reported"), ("stop", 1, "stopped")])
def test_parameters_that_become_nan(lab, policy, code, action):
    source = """
        import itertools, sys, torch
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(20) if sys.argv[1] == "report" else itertools.count():
            optimizer.zero_grad()
            model(torch.full((2,), float("nan") if step == 15 else 1.0)).backward()
            optimizer.step()
    """
    job = lab.run("--on-nonfinite", policy, lab.write("job.py", source), policy)
    (incident,) = valid(job.report)["incidents"]
    assert (job.code, incident["kind"], incident["action"]) == (code, "nonfinite", action)
    assert "the parameters have become NaN or infinite" in job.stderr


@pytest.mark.parametrize(
    ("options", "outlook"),
    [
        ([], "heeler will not stop the job, since no --hang-timeout is set"),
        (["--hang-timeout", "1h", "--max-restarts", 2], "and then starts it again (restart 1 of 2)"),
        (["--hang-timeout", "auto"], "as soon as it proves a deadlock, or after"),
    ],
)
def test_a_stall_says_whether_heeler_will_act(lab, options, outlook):
    script = lab.write("job.py", "import heeler, time\nheeler.beat()\ntime.sleep(999)\n")
    job = lab.start("--stall-after", 1, *options, script)
    status_when(lab, job, lambda status: status["state"] == "stalled" and outlook in status["outlook"])
    job.wait_for_output(outlook)
    assert outlook in lab.heeler("why", job.pid).stdout
    assert outlook in lab.heeler("status", job.pid).stdout


def test_the_books_of_a_job_that_resumes_from_its_own_checkpoint(lab):
    source = """
        import os, pathlib, time, heeler
        saved, attempt = pathlib.Path("step"), int(os.environ["HEELER_RESTART_COUNT"])
        for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 31):
            time.sleep(0.05)
            if step == 28 and attempt < 2:
                raise ValueError("a bad batch")
            heeler.beat(step)
            if step in (20, 30):
                began = time.monotonic()
                with heeler.section("save"), heeler.section("write"):
                    time.sleep(0.4)
                    saved.write_text(str(step))
                print(time.monotonic() - began)
    """
    job = lab.run("--max-restarts", 2, lab.write("job.py", source))
    report = valid(job.report)
    assert [attempt.get("steps_repeated") for attempt in report["attempts"]] == [None, 7, 7]
    assert "2 attempts in a row have failed here after step 27" in job.stderr
    spent = report["time_spent"]
    assert 0.8 <= spent["checkpoints_s"] <= sum(map(float, job.stdout.split())) + 0.002
    assert spent["repeated_s"] + spent["checkpoints_s"] <= spent["steps_s"] + 0.002
