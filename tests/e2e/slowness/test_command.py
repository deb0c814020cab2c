"""What `heeler profile` prints, writes and refuses. Set HEELER_SCREENSHOTS to a folder to see the page."""

import json
import os
import re
from pathlib import Path

import pytest
from operating.browser import Browser
from operating.common import assert_harmless
from slowness.planned import JOBS, Planned

SECRET = "correct-horse-battery-staple"
HOSTILE = "\x1b[2J\u202e</script><img src=x onerror=alert(1)>{{data}}"


def check_speedscope(document, profile):
    assert document["$schema"] == "https://www.speedscope.app/file-format-schema.json"
    frames = document["shared"]["frames"]
    assert all(isinstance(frame["name"], str) and set(frame) <= {"name", "file", "line"} for frame in frames)
    assert [each["name"] for each in document["profiles"]] == ["rank 0", "rank 1", "rank 2"]
    for each in document["profiles"]:
        assert (each["type"], each["unit"], each["startValue"]) == ("sampled", "seconds", 0)
        assert len(each["samples"]) == len(each["weights"])
        assert sum(each["weights"]) == pytest.approx(each["endValue"]) == pytest.approx(profile["duration_s"])
    slow, found = document["profiles"][2], profile["findings"][0]
    tips = [
        frames[next(index for index in stack[::-1] if "line" in frames[index])] for stack in slow["samples"]
    ]
    seconds = sum(weight for tip, weight in zip(tips, slow["weights"]) if tip["line"] == found["line"])
    assert seconds / slow["endValue"] == pytest.approx(found["share"], abs=0.01)


def check_page(lab, path, profile):
    page = Browser(lab)
    page.open(path)
    assert page.requests == [path.as_uri()]
    assert page.texts("h1")[0].lower() == profile["findings"][0]["summary"]
    assert "<img src=x" in page.texts(".excerpt")[0]
    assert page.texts("#flame h3") == ["rank 2", "the mean of ranks 0-1"]
    assert any(text.startswith("augment") for text in page.texts(".mine button"))
    assert not any(text.startswith("augment") for text in page.texts(".theirs button"))
    assert "[waiting]" in page.texts(".theirs button")

    augment = "[...document.querySelectorAll('.mine button')].find((each) => /^augment/.test(each.innerText))"
    width = lambda: float(page.evaluate(f"{augment}.style.width")[:-1]) / 100  # noqa: E731
    assert width() == pytest.approx(profile["findings"][0]["share"], abs=0.01)
    page.evaluate(f"{augment}.dispatchEvent(new Event('mouseenter'))")
    assert re.search(r"time.sleep.*\nrank 2: \d+% +the mean of ranks 0-1: 0%", page.texts(".detail")[0])
    if folder := os.environ.get("HEELER_SCREENSHOTS"):
        page.screenshot(Path(folder, "profile.png"))
    page.evaluate(f"{augment}.click()")
    assert width() == 1
    page.evaluate("theirs.value = '0'; theirs.dispatchEvent(new Event('change'))")
    assert page.texts("#flame h3") == ["rank 2", "rank 0"]
    assert page.complaints == []
    page.open(path, scripts=False)
    assert "rank 2 spends" in page.texts("noscript")[0]
    page.close()


def hostile_job(lab):
    source = (JOBS / "plain.py").read_text().replace("# <- steady", f"# <- steady {SECRET} {HOSTILE}")
    return Planned(lab, lab.write("<i>train.py", source), 3)


def test_the_text_the_page_and_speedscope(lab):
    job = hostile_job(lab).start(env={"HF_TOKEN": SECRET})
    page, scope = lab.folder / "page.html", lab.folder / "scope.json"
    profile = job.assert_finds("steady", "code", [2], "--html", page, f"--speedscope={scope}")
    assert SECRET not in json.dumps(profile) + page.read_text() + scope.read_text()
    check_speedscope(json.loads(scope.read_text()), profile)
    check_page(lab, page, profile)

    again = job.run_profile("--html", page, "--speedscope", scope, seconds=2)
    assert (again.code, again.stderr) == (0, "")
    assert_harmless(again.stdout)
    lines = again.stdout.splitlines()
    assert lines[0].startswith("heeler: rank 2 spends ")
    assert "time.sleep(DELAY)" in lines[1]
    assert [line.split()[1] for line in lines if line.startswith("  rank")] == ["2", "0-1"]
    assert len(lines) <= 8


def test_a_job_outside_keeps_its_secrets(lab):
    job = hostile_job(lab).start_outside(HF_TOKEN=SECRET).follow("steady")
    command = job.run_profile("--html", "-", seconds=2)
    assert command.stdout.startswith("<!doctype html>")
    assert "# &#60;- steady [redacted]" in command.stdout
    assert SECRET not in command.stdout


def test_ranks_that_are_not_python_are_no_good_news(lab):
    job = lab.start("--standalone", "--no-python", "sh", "-c", "echo up; exec sleep 999")
    job.wait_for_output("up")
    command = lab.heeler("profile", job.pid, "--for", 1)
    assert (command.code, command.stdout) == (1, "")
    assert "no rank could be sampled: it runs no Python" in command.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        (["--for", "soon"], 2, "is not a duration"),
        (["--for", "11m"], 2, "must be from 1 s to 10 min"),
        (["--html"], 2, "--html needs the file"),
        (["--html", "mine"], 2, "cannot write mine"),
        (["--speedscope", "mine"], 2, "cannot write mine"),
        (["--html", "new", "--speedscope", "new"], 2, "a file each"),
        (["--json", "--html", "-"], 2, "standard output"),
        (["--html", "no/such/folder"], 125, "cannot write no/such/folder"),
        ([], 1, "no job is called 'nothing'"),
    ],
)
def test_refusals_come_before_any_sampling(lab, arguments, code, complaint):
    mine = lab.write("mine", '{"$schema":"https://www.speedscope.app/file-format-schema.json"}')
    before = mine.read_text()
    command = lab.heeler("profile", "nothing", *arguments)
    assert (command.code, command.stdout) == (code, "")
    assert complaint in command.stderr
    assert mine.read_text() == before
