"""The README's demo and commands, and the links between pages."""

import re
import shlex

import pytest
from harness import ROOT

README = (ROOT / "README.md").read_text()
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize(
    ("name", "listed"), [("README.md", "docs/guides/*.md"), ("docs/README.md", "*/*.md")]
)
def test_an_index_lists_all_its_pages(name, listed):
    index = ROOT / name
    links = [f"({page.relative_to(index.parent)})" for page in index.parent.glob(listed)]
    assert links and [link for link in links if link not in index.read_text()] == []


@pytest.mark.torch
def test_the_demo_gives_the_readmes_verdict(lab):
    command, shown = re.search(r"```\n\$ heeler watch (.*?)\n\.\.\.\n(.*?)```", README, re.DOTALL).groups()
    (lab.folder / "train.py").write_text((ROOT / "examples/demo/train.py").read_text())
    job = lab.watch(*command.split()).wait()
    assert job.code == 124, job

    def settled(text):
        return re.sub(r"for [\d.]+ s|\w+ +\d+ \d\d:\d\d:\d\d|  where .*|Full report: .*", "", text)

    assert settled(job.stderr).endswith(settled(shown)), job


@pytest.mark.torch
def test_the_demos_second_act_makes_the_killed_step_again_with_the_same_loss(lab):
    *options, script = re.search(r"^\$ heeler run (.*)", README, re.MULTILINE)[1].split()
    assert " ".join(options) in (ROOT / "Makefile").read_text()
    job = lab.run(*options, ROOT / "examples/demo" / script, env={"PYTHONDONTWRITEBYTECODE": 1})
    assert job.code == 0, job
    _, second = job.report["attempts"]
    # On a busy machine rank 0 may be stopped before its last copy counts.
    assert second["resumed"]["exact"] and second["steps_repeated"] in (1, 2), job
    before, after = re.findall(r"^step 50  loss (.*)", job.stdout, re.MULTILINE)
    assert before == after


def commands_in(name):
    text = (ROOT / name).read_text()
    lines = re.findall(r"^(?:srun )?heeler run .*train\.py.*", text, re.MULTILINE)
    return [line.removeprefix("srun ") for line in lines if not re.search(r"--nnodes|--metrics", line)]


@pytest.mark.parametrize(
    "command",
    [
        command
        for name in (
            "README.md",
            "docs/reference/torchrun.md",
            "docs/reference/restarts.md",
            "docs/reference/warm.md",
            "docs/reference/clusters.md",
        )
        for command in commands_in(name)
    ],
)
def test_a_command_runs_as_it_is_written(lab, command):
    lab.write("train.py", "import os; os.write(1, b'trained\\n')")
    done = lab.heeler(*shlex.split(command, comments=True)[1:])
    ranks = re.search(r"--nproc-per-node (\d+)", command)
    assert (done.code, done.stdout.count("trained")) == (0, int(ranks[1]) if ranks else 1), done
