"""Runs the examples in docs/reference/library.md. The comment after a line that prints is what it prints."""

import re

import pytest
from harness import ROOT

TEXT = (ROOT / "docs/reference/library.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)


def assert_prints_its_comment(done, source):
    assert done.code == 0, done
    expected = re.findall(r"^ *(?:print\(|\./).*  # (.*)", source, re.MULTILINE)[-1]
    assert re.sub(r" on \S+, rank", " on node3, rank", done.stdout).splitlines()[-1] == expected


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(source, marks=[pytest.mark.torch] if "import torch" in source else [], id=str(number))
        for number, source in enumerate(blocks("python"))
    ],
)
def test_python(lab, source):
    assert_prints_its_comment(lab.python(lab.write("example.py", source)), source)


def test_building_against_the_wheel(lab):
    (source,) = blocks("sh")
    (lab.folder / "examples").symlink_to(ROOT / "examples")
    assert_prints_its_comment(lab.spawn("sh", "-ec", source).wait(), source)


def test_the_deadline_file(lab):
    (source,) = blocks("ini")
    done = lab.python(
        "-c",
        "import heeler; print(heeler.collective_timeout(0, 0))",
        env={"HEELER_DEADLINES": lab.write("limits", source)},
    )
    assert done.stdout == "0:20:00\n"
    assert "'load_batch', 'save checkpoint', 'evaluate'" in done.stderr
