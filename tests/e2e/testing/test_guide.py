"""Runs the examples in docs/reference/testing.md, as one file."""

import re

import pytest
from harness import ROOT

TEXT = (ROOT / "docs/reference/testing.md").read_text()


@pytest.mark.torch
def test_the_examples_pass_but_for_the_one_that_shows_a_failure(lab):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)
    source = "\n\n".join(text for language, text in blocks if language == "python")
    (headline,) = (text for language, text in blocks if not language)
    (lab.folder / "test_guide.py").write_text(source)
    done = lab.python("-m", "pytest", "-q", "--basetemp=temporary")
    assert f"\n1 failed, {source.count('def test_') - 1} passed in " in done.stdout, done
    assert f"\n{headline}" in done.stdout and "new interpreters" not in done.stdout, done
