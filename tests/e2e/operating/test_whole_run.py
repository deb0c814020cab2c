"""One view of a run: its causes, its last output, where its time went, and how its report is found."""

import json
import re

import pytest
from harness import wait_until
from operating.common import STEPPER
from operating.test_metrics import fetch, start_serving

FAILS = ("--no-python", "sh", "-c", "exit 3")

FAILURES = """
    import ctypes, os, signal, sys
    attempt = int(os.environ["HEELER_RESTART_COUNT"])
    if attempt == 0:
        with open("/dev/full", "w") as file:
            file.write("checkpoint")
    elif attempt == 1:
        bytearray(1 << 60)
    elif attempt == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    elif attempt == 3:
        ctypes.string_at(0)
    {}["label"]
    """

BARS = """
    import os, sys
    from rich.console import Console
    from rich.progress import Progress
    from tqdm import tqdm

    with Progress(console=Console(force_terminal=True, width=70, stderr=True)) as progress:
        tasks = [progress.add_task(name, total=200) for name in ("read", "decode")]
        for step in range(200):
            for task in tasks:
                progress.update(task, advance=1, refresh=step % 10 == 0)
            if step == 100:
                progress.console.print("[red]half way")
    for epoch in tqdm(range(3), desc="epoch", mininterval=0):
        for batch in tqdm(range(300), desc="batch", mininterval=0, miniters=1, leave=False):
            if (epoch, batch) == (2, 250):
                os._exit(3)
    """


def test_each_failure_has_its_cause_and_its_time_of_day(lab):
    job = lab.run("--max-restarts", 4, "--rdzv-id", "night-7", lab.write("train.py", FAILURES), "--lr=3")
    causes = [(incident["cause"], incident.get("restart_helps")) for incident in job.incidents]
    assert causes == [("disk", False), ("memory", None), ("signal", True), ("code", None), ("code", False)], (
        job
    )
    assert "disk: a file system or a quota is full; a restart is unlikely to help" in job.stderr
    assert len(re.findall(r"^heeler: crash: .* \d\d:\d\d:\d\d\)$", job.stderr, re.MULTILINE)) == 5
    text = lab.heeler("report", job.report_path).stdout
    assert re.search(r"ran .*train.py --lr=3\n", text) and re.search(r"run id +night-7\n", text)
    assert "over 5 attempts" in text


def test_last_output_is_what_a_terminal_shows(lab):
    job = lab.run(lab.write("train.py", BARS))
    output = job.incidents[0]["culprits"][0]["output"]
    patterns = [
        "half way",
        "read .* 100% .*",
        "decode .* 100% .*",
        r"epoch: .* 2/3 .*\]",
        r"batch: .* 250/300 .*\]",
    ]
    assert len(output) == len(patterns) and all(map(re.fullmatch, patterns, output)), output


def test_the_parts_of_the_time_add_up(lab):
    spent = {"startup_s": 10, "steps_s": 70, "stalls_s": 8, "restarts_s": 12, "shutdown_s": 0}
    report = {"format": 1, "incidents": [], "time_spent": {**spent, "repeated_s": 15, "checkpoints_s": 5}}
    text = lab.heeler("report", lab.write("report.json", json.dumps(report))).stdout
    assert dict(re.findall(r"^ {15}(\S+(?: steps)?) .* (\d+)%$", text, re.MULTILINE)) == {
        "useful steps": "50",
        "repeated steps": "15",
        "checkpoints": "5",
        "start-up": "10",
        "stalls": "8",
        "restarts": "12",
        "shutdown": "0",
    }


def test_the_text_gives_the_times_of_sections(lab):
    sections = {"save\x1b[2J": {"count": 3, "typical_s": 2.5, "longest_s": 40}}
    report = {"format": 1, "incidents": [], "sections": sections}
    text = lab.heeler("report", lab.write("report.json", json.dumps(report))).stdout
    assert re.search(r"section +save.*: 3 finished, typically 2.5 s, longest 40 s\n", text)
    assert "\x1b" not in text


def test_the_metrics_follow_the_time_between_incidents(lab):
    job, port = start_serving(lab, lab.write("train.py", STEPPER))
    job.wait_for_output("waiting")

    def spent():
        found = re.findall(r'^heeler_time_spent_seconds\{use="(\w+)"\} (.*)$', fetch(port), re.MULTILINE)
        return {use: float(seconds) for use, seconds in found}

    first = spent()
    assert set(first) == {"steps", "repeated", "checkpoints", "startup", "stalls", "restarts", "shutdown"}
    wait_until(lambda: sum(spent().values()) > sum(first.values()) and spent()["steps"] > 0, "time to pass")
    assert {"slowdown", "memory", "nonfinite"} <= set(re.findall(r'kind="(\w+)"', fetch(port)))


def test_report_alone_opens_the_newest_wherever_it_is(lab):
    def newest(*folder):
        return json.loads(lab.heeler("report", "--json", *folder).stdout)["run_id"]

    nothing = lab.heeler("report")
    assert nothing.code == 2 and "no report yet" in nothing.stderr
    for name, *arguments in [
        ("named", "--report", "named.json", *FAILS),
        ("plain", *FAILS),
        ("logged", "--log-dir", "logs", *FAILS),
        ("good", "--log-dir", "logs", "--no-python", "true"),
    ]:
        lab.heeler("run", "--rdzv-id", name, *arguments)
        assert newest() == name
    lab.write("logs/config.json", "{}")
    assert newest("logs") == "good"
    assert newest(*lab.folder.glob("logs/logged_*")) == "logged"
    (lab.folder / "empty").mkdir()
    empty = lab.heeler("report", "empty")
    assert empty.code == 2 and "no report in it" in empty.stderr


@pytest.mark.parametrize("arguments", [["--version"], ["run", *FAILS]])
def test_the_package_is_the_command(lab, arguments):
    module, command = lab.python("-m", "heeler", *arguments), lab.heeler(*arguments)
    assert (module.code, module.stdout) == (command.code, command.stdout)


def test_the_package_leaves_workers_their_signals(lab):
    arguments = ["watch", "--", "grep", "SigIgn", "/proc/self/status"]
    assert lab.python("-m", "heeler", *arguments).stdout == lab.heeler(*arguments).stdout != ""
