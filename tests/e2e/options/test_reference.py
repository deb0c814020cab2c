"""The help and the reference name every option."""

import importlib.util
import re
from pathlib import Path

from harness import ROOT

REFERENCE = ROOT / "docs/reference/options.md"


def options_in_help(lab):
    return set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", lab.heeler("run", "--help").stdout, re.MULTILINE))


def test_help_is_short(lab):
    help = lab.heeler("run", "-h")
    lines = help.stdout.splitlines()
    assert (help.code, help.stderr) == (0, "")
    assert len(lines) <= 80
    assert max(map(len, lines)) <= 100


def test_the_reference_has_a_row_for_each_option_and_no_other(lab):
    rows = re.findall(r"^\| `(?:-\w`, `)?(--[a-z-]+)", REFERENCE.read_text(), re.MULTILINE)
    assert set(rows) == options_in_help(lab)


def test_every_option_of_the_installed_torchrun_is_there(lab):
    source = Path(importlib.util.find_spec("torch").origin).with_name("distributed") / "run.py"
    theirs = set(re.findall(r'add_argument\(\s+(?:"-\w",\s+)?"(--[a-z-]+)"', source.read_text()))
    assert len(theirs) >= 30
    assert theirs <= options_in_help(lab)


def test_each_help_opens_with_examples_whose_options_exist(lab):
    overview = lab.heeler("--help").stdout
    pages = {
        name: lab.heeler(name, "--help").stdout for name in re.findall(r"^  (\w+) ", overview, re.MULTILINE)
    }
    for page in (overview, *pages.values()):
        examples = page.split("\n\n")[1].splitlines()
        assert 2 <= len(examples) <= 4 and max(map(len, page.splitlines())) <= 100, page
        for example in examples:
            name, arguments = re.fullmatch(r"\$ heeler (\w+)(.*) # \w.*", example).groups()
            assert all(f"  {option} " in pages[name] for option in re.findall(r"--[a-z-]+", arguments)), (
                example
            )
