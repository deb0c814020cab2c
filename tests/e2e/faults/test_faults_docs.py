"""Runs the examples in docs/reference/faults.md."""

import re

import pytest
from harness import ROOT

TEXT = (ROOT / "docs/reference/faults.md").read_text()
(SCRIPT,) = re.findall(r"^```python\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)
COMMANDS = re.findall(r"^(heeler .*)  # exits with (\d+)$", TEXT, re.MULTILINE)


def without_times(table):
    return re.sub(r"[\d.]+ m?s +", "", table)


def test_every_command_is_run():
    assert len(COMMANDS) == len(re.findall(r"^heeler (?:run|drill) ", TEXT, re.MULTILINE)) > 0


@pytest.mark.parametrize(("command", "code"), COMMANDS)
def test_example(lab, command, code):
    lab.write("train.py", SCRIPT)
    done = lab.spawn("sh", "-c", command).wait()
    assert done.code == int(code), done
    assert "never fired" not in done.stderr
    if "drill" in command:
        assert f"```\n{without_times(done.stdout)}```" in without_times(TEXT), done
