"""`heeler report --html`, in a real browser. Set HEELER_SCREENSHOTS to a folder to see the pages."""

import copy
import json
import os
import re
from pathlib import Path

import pytest
from operating.browser import Browser
from operating.common import HOSTILE, assert_harmless

SCRIPT = """
    import os, time, heeler
    def load():
        raise ValueError(os.environ["TEXT"])  # <b>&amp;</b></script>
    def train():
        for step in range(1, 21):
            with heeler.section(os.environ["TEXT"]):
                time.sleep(0.03)
            heeler.beat(step)
        done = f"done{os.environ['RANK']}.{attempt}"
        if int(os.environ["RANK"]) != attempt:
            os.mkdir(done); time.sleep(999)  # one line, so that these ranks have one stack from then on
        os.mkdir(done)
        while not all(os.path.exists(f"done{rank}.{attempt}") for rank in range(3)):
            time.sleep(0.05)
        load()
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    train()
    """
CELL_COLOUR = """(() => {{
    const canvas = document.querySelector("#ranks canvas");
    const [x, y] = gridLayout({size}, canvas.clientWidth).corner({rank});
    const colour = canvas.getContext("2d").getImageData(x + 1, y + 1, 1, 1).data.slice(0, 3);
    return "#" + [...colour].map((part) => part.toString(16).padStart(2, "0")).join("");
}})()"""


class Viewer:
    def __init__(self, lab):
        self.lab = lab
        script = lab.write("<i>train.py", SCRIPT)
        self.report = lab.run(
            "--nproc-per-node", 3, "--max-restarts", 1, script, env={"TEXT": HOSTILE}
        ).report
        self.browser = Browser(lab)

    def open(self, name, report, **settings):
        page = self.lab.folder / f"{name}.html"
        made = self.lab.heeler("report", self.lab.write(f"{name}.json", json.dumps(report)), "--html", page)
        assert (made.code, made.stdout, made.stderr) == (0, "", "")
        self.browser.open(page, **settings)
        assert self.browser.complaints == []
        assert self.browser.requests == [page.as_uri()]
        if folder := os.environ.get("HEELER_SCREENSHOTS"):
            self.browser.screenshot(Path(folder, f"{name}.png"))
        return self.browser


def cell_colour(page, size, rank):
    return page.evaluate(CELL_COLOUR.format(size=size, rank=rank))


def check_a_real_report(viewer):
    page = viewer.open("small", viewer.report)
    assert page.texts("h1") == ["rank 1 raised ValueError at <i>train.py:3 in load"]
    assert "3 ranks on 1 node" in page.texts("#job")[0]
    assert [text.split()[1] for text in page.texts(".attempts .attempt")] == ["0", "1"]
    assert page.texts("#stacks .branch > .line > b") == ["ranks 0-2", "rank 1", "ranks 0,2"]
    assert "raise ValueError" in page.texts(".frame.blamed")[0]
    assert len(page.texts("#pace tr")) == 1 + 3
    red = page.evaluate("colourOf('bad')")
    assert [cell_colour(page, 3, rank) == red for rank in range(3)] == [False, True, False]
    page.click(".incident")
    assert page.texts("h1")[0].startswith("rank 0 raised")
    assert [cell_colour(page, 3, rank) == red for rank in range(3)] == [True, False, False]


def check_the_whole_run(viewer):
    report = copy.deepcopy(viewer.report)
    spent = {"startup_s": 10, "steps_s": 70, "stalls_s": 8, "restarts_s": 12, "shutdown_s": 0}
    report["time_spent"] = {**spent, "repeated_s": 15, "checkpoints_s": 5}
    report["run_id"] = "night-7"
    report["left_out"] = [{"host": "gpu7", "attempt": 1, "reason": "its GPU failed"}]
    first, last = report["incidents"]
    first.update(kind="slowdown", action="reported", outlook="heeler will not stop the job")
    last.update(kind="nonfinite")
    page = viewer.open("whole_run", report)
    assert all(words in page.texts("#job")[0] for words in ("train.py", "run night-7"))
    for words in ("useful steps 50 s, 50%", "repeated steps 15 s, 15%", "checkpoints 5 s, 5%", "stalls 8 s"):
        assert words in page.texts("#timeline")[0]
    assert "code; a restart is unlikely to help" in page.texts("#verdict dd")
    assert page.texts("#left-out p") == ["gpu7, from attempt 1: its GPU failed"]
    assert (page.texts(".incident .warn"), page.texts(".incident .bad")) == (["SLOWDOWN"], ["NONFINITE"])
    page.click(".incident")
    assert "heeler will not stop the job" in page.texts("#verdict dd")


def check_text_stays_text(viewer):
    page = viewer.open("hostile", viewer.report)
    for selector in (".error", "#sections td"):
        assert "</script><!--<img src=x onerror=alert(1)>{{data}}" in page.texts(selector)[0]
    assert page.texts(".excerpt")[0].endswith("# <b>&amp;</b></script>")
    assert_harmless(page.evaluate("document.querySelector('main').textContent"))
    assert (page.texts("img, i"), len(page.texts("script"))) == ([], 2)
    page = viewer.open("plain", viewer.report, scripts=False)
    assert "# <b>&amp;</b></script>" in page.texts("noscript")[0]


def check_dark_and_narrow(viewer):
    brightness = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] > 128"
    assert viewer.open("light", viewer.report).evaluate(brightness)
    page = viewer.open("dark", viewer.report, scheme="dark", width=400)
    assert not page.evaluate(brightness)
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def check_16384_ranks(viewer):
    size, report = 16384, copy.deepcopy(viewer.report)
    incident = report["incidents"][-1]
    guilty, rest = incident["groups"]
    incident["culprits"][0]["rank"], guilty["ranks"] = 9731, [9731]
    rest["ranks"] = [rank for rank in range(size) if rank != 9731]
    report["pace"] = {"step": [20] * size, "step_s": [2.0] * size, "waiting": [0.5] * size}
    report["pace"]["waiting"][7001] = 0.02
    page = viewer.open("large", report)
    assert cell_colour(page, size, 9731) == page.evaluate("colourOf('bad')") != cell_colour(page, size, 16383)
    assert page.texts("#pace td")[0] == "rank 7001"
    page.type(".finder input", "9731")
    assert page.texts(".finder output") == ["rank 9731: <i>train.py:3 load, exited with 1"]

    frames = rest["frames"]
    own = [{"ranks": [rank], "frames": [*frames, {"file": "f.py", "line": rank}]} for rank in rest["ranks"]]
    incident["groups"] = [guilty, *own]
    page = viewer.open("all_different", report)
    assert page.evaluate("document.querySelectorAll('*').length") < 1000
    shown = len(page.texts(".branch"))
    page.click("#stacks .more")
    assert len(page.texts(".branch")) > shown


def with_leaves(value, leaf, depth):
    if depth and isinstance(value, dict):
        return {key: with_leaves(inner, leaf, depth - 1) for key, inner in value.items()}
    if depth and isinstance(value, list):
        return [with_leaves(inner, leaf, depth - 1) for inner in value]
    return leaf


def with_texts(value, text):
    """Every string but the words of enums is replaced."""
    if isinstance(value, dict):
        words = ("outcome", "ending", "kind", "confidence", "action", "trigger", "cause")
        return {key: inner if key in words else with_texts(inner, text) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_texts(inner, text) for inner in value]
    return text if isinstance(value, str) else value


def check_sparse_and_mistyped_reports(viewer):
    page = viewer.open("fine", {"format": 1, "outcome": "succeeded", "incidents": []})
    assert page.texts("h1") == ["The job succeeded, with no incident"]
    incident = viewer.report["incidents"][-1]
    for lone in (incident, incident["snapshot"]):
        assert viewer.open("lone", lone).texts("h1") == [incident["summary"]]
    for leaf, depth in [(None, 3), (None, 9), (HOSTILE, 5), (HOSTILE, 9), (-1e308, 9), ({"toString": 1}, 9)]:
        mistyped = json.dumps({**with_leaves(viewer.report, leaf, depth), "format": 1})
        made = viewer.lab.heeler("report", viewer.lab.write("mistyped.json", mistyped), "--html", "-")
        assert (made.code, made.stdout) == (2, "")
        assert re.search(r'mistyped.json: "[^"]+.*" must be ', made.stderr), made
    page = viewer.open("all_hostile", with_texts(viewer.report, HOSTILE))
    assert (len(page.texts("h1")), page.texts("img")) == (1, [])


# One test, so that the job and the browser start once however the suite is spread over processes.
def test_the_page(lab, subtests):
    viewer = Viewer(lab)
    for check in (
        check_a_real_report,
        check_text_stays_text,
        check_the_whole_run,
        check_dark_and_narrow,
        check_16384_ranks,
        check_sparse_and_mistyped_reports,
    ):
        with subtests.test(check.__name__):
            check(viewer)
    viewer.browser.close()


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        (["--html"], 2, "needs the file"),
        (["--html", "./report.json"], 2, "over the report itself"),
        (["--html", "missing/page.html"], 125, "No such file"),
    ],
)
def test_a_page_that_cannot_be_written(lab, arguments, code, complaint):
    report = lab.write("report.json", '{"format": 1, "incidents": []}')
    made = lab.heeler("report", report, *arguments)
    assert (made.code, complaint in made.stderr) == (code, True), made
    assert json.loads(report.read_text())["format"] == 1
