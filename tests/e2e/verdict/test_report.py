"""heeler report: saved reports as text, and replay."""

import json
import sys
from pathlib import Path

import pytest
from harness import ROOT

SNAPSHOTS = sorted((Path(__file__).parent / "snapshots").glob("*.json"))


def replay(lab, path):
    command = lab.heeler("report", "--replay", "--json", path)
    assert command.code == 0, command
    return json.loads(command.stdout)


def check_snapshot(lab, path):
    [incident] = replay(lab, path)["incidents"]
    places = [[c["rank"], c["file"] and Path(c["file"]).name, c["line"]] for c in incident["culprits"]]
    expected = json.loads(path.read_text())["expected"]
    found = {
        **incident,
        "culprits": places,
        "parted": [place["line"] for place in incident.get("parted", [])],
    }
    assert {key: found[key] for key in expected} == expected


@pytest.fixture
def crashed(lab):
    script = "import os, time\nif os.environ['RANK'] == '1':\n    {}['label']\ntime.sleep(1000)\n"
    return lab.run("--standalone", "--nproc-per-node", 2, lab.write("train.py", script))


@pytest.mark.parametrize("path", SNAPSHOTS, ids=lambda path: path.stem)
def test_a_real_snapshot_replays_to_its_answer(lab, path):
    check_snapshot(lab, path)


def test_a_report_shows_what_the_console_did(lab, crashed):
    shown = lab.heeler("report", crashed.report_path)

    verdict = crashed.stderr[crashed.stderr.index("heeler: crash:") :].partition("Full report")[0].rstrip()
    assert verdict.startswith("heeler: crash: rank 1 raised KeyError at train.py:3")
    assert shown.stdout.startswith(verdict)
    assert shown.stdout.endswith("heeler: the job failed with exit code 1 (1 incident, 0 restarts)\n")
    assert (shown.code, shown.stderr) == (0, "")


def test_replay_decides_again_and_keeps_the_rest(lab, crashed):
    wrong = crashed.report
    wrong["incidents"][0].update(culprits=[], summary="wrong", advice="wrong")
    path = lab.write("wrong.json", json.dumps(wrong))

    assert replay(lab, path) == crashed.report
    assert json.loads(path.read_text()) == wrong


def test_one_incident_can_come_from_standard_input(lab, crashed):
    with lab.write("incident.json", json.dumps(crashed.incidents[0])).open() as incident:
        assert "rank 1 raised KeyError" in lab.heeler("report", "-", stdin=incident).stdout


def test_an_incident_can_be_kept_as_a_test(lab, crashed):
    kept = lab.folder / "kept.json"
    tool = lab.python(ROOT / "tools/keep_snapshot.py", crashed.report_path, kept)

    assert tool.code == 0, tool
    assert json.loads(kept.read_text())["expected"]["culprits"] == [[1, "train.py", 3]]
    assert str(lab.folder) not in kept.read_text()
    assert sys.prefix + "/bin" not in kept.read_text().replace("/env/bin", "")
    check_snapshot(lab, kept)


@pytest.mark.parametrize(
    ("content", "arguments", "reason"),
    [
        ("", ["missing.json"], "cannot show missing.json: No such file or directory"),
        ("", ["."], "no report in it"),
        ('{"format": 1, "incid', ["file.json"], "it is not JSON"),
        ('{"loss": 0.1}', ["file.json"], "it is not a heeler report"),
        ('{"format": 2, "incidents": []}', ["file.json"], "format 2, and this heeler reads up to 1"),
        ('{"format": 1, "incidents": [{}]}', ["file.json"], '"incidents[0].kind" is missing'),
        ('{"ranks": [{"rank": 0, "steps": "9"}]}', ["file.json"], '"ranks[0].steps" must be a whole number'),
        (
            '{"kind": "hang", "summary": "", "confidence": "unsure", "culprits": []}',
            ["--replay", "file.json"],
            "no snapshot to replay",
        ),
        ("", [], "no report yet"),
        ("", ["file.json", "other.json"], "'other.json' is a second"),
        ("", ["--verbose", "file.json"], "no option '--verbose'"),
    ],
)
def test_bad_input_is_refused_with_the_reason(lab, content, arguments, reason):
    lab.write("file.json", content)
    command = lab.heeler("report", *arguments)

    assert (command.code, command.stdout) == (2, "")
    assert reason in command.stderr


@pytest.mark.parametrize("value", ["a long line of output " * 20, {}], ids=["sparse", "dense"])
def test_a_large_report_is_read_whole(lab, value):
    report = {"format": 1, "incidents": [], "later": [value] * (2**21 // len(f"{value}, ")), "last": [1, 2.5]}
    lab.write("file.json", json.dumps(report))
    command = lab.heeler("report", "--json", "file.json")

    assert command.code == 0, command
    assert json.loads(command.stdout) == report
