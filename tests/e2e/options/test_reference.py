"""The help and the reference, against the tables that define the options."""

import importlib.util
import re
from pathlib import Path

from harness import ROOT
from manual_tables import REFERENCE, code_in, tables

PAGE = REFERENCE / "options.md"


def options_in_help(lab):
    return set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", lab.heeler("run", "--help").stdout, re.MULTILINE))


def help_of_commands(lab):
    names = re.findall(r"^  (\w+) ", lab.heeler("--help").stdout, re.MULTILINE)
    return {name: lab.heeler(name, "--help").stdout for name in names}


def documented_options():
    """Each row of the reference, with each command that it is for."""
    for caption, rows in tables(PAGE):
        commands = code_in(caption) if caption.startswith("Options of ") else []
        for row in rows:
            if row.get("Command"):
                commands = code_in(row["Command"])[0].split()[:1]
            if "Option" in row:
                assert commands, row
                yield from ((command, row) for command in commands)


def name_in(row):
    return re.search(r"--[a-z-]+", row["Option"])[0]


def test_help_is_short(lab):
    help = lab.heeler("run", "-h")
    lines = help.stdout.splitlines()
    assert (help.code, help.stderr) == (0, "")
    assert len(lines) <= 80
    assert max(map(len, lines)) <= 100


def test_the_reference_has_each_commands_options_with_their_values_and_defaults(lab):
    option = r"^  ((?:-\w, )?--[a-z-]+(?: \S+)?)  +\S.*?(?: \[(.*)\]| \(default: (.*)\))?$"
    defined = []
    for command, help in help_of_commands(lab).items():
        found = re.findall(option, help, re.MULTILINE)
        assert len(found) == len(re.findall(r"^  -", help, re.MULTILINE)), help
        defined += [(command, f"`{usage}`", default or other) for usage, default, other in found]
    documented = [
        (command, row["Option"], row["Default"].replace("`", "")) for command, row in documented_options()
    ]
    assert sorted(documented) == sorted(defined)


def test_the_reference_has_the_variables_of_runs_options(lab):
    manual = lab.heeler("_manual").stdout.replace("\\-", "-")
    entries = re.findall(r"^\\fB(?:-\w\\fR, \\fB)?(--[a-z-]+).*\n((?:[^.].*\n)*)", manual, re.MULTILINE)
    defined = {name: re.findall(r": ((?:HEELER|PET)_\w+)\.$", text, re.MULTILINE) for name, text in entries}
    documented = {
        name_in(row): code_in(row["Variables"]) for command, row in documented_options() if command == "run"
    }
    assert documented == {name: defined[name] for name in options_in_help(lab)}


def test_the_reference_has_the_variables_of_the_drills_own_options(lab):
    shared = options_in_help(lab)
    for command, row in documented_options():
        if command == "drill" and name_in(row) not in shared:
            variable = "HEELER_" + name_in(row)[2:].upper().replace("-", "_")
            refusal = lab.heeler("drill", "--no-python", "/missing", env={variable: "nonsense"}).stderr
            assert code_in(row["Variables"]) == ([variable] if "nonsense" in refusal else []), refusal


def test_the_reference_says_which_options_repeat(lab):
    defined = set(re.findall(r"'\*(--[a-z-]+)", lab.heeler("completion", "zsh").stdout))
    assert {name_in(row) for _, row in documented_options() if "Repeatable" in row["Meaning"]} == defined


def test_the_reference_names_the_variables_in_the_source_and_no_other():
    sources = [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("python/**/*.py")]
    used = {name for path in sources for name in re.findall(r'"(HEELER_[A-Z_]+)', path.read_text())}
    of_options = {name for _, row in documented_options() for name in code_in(row.get("Variables", ""))}
    assert set(re.findall(r"HEELER_[A-Z_]+", PAGE.read_text())) - of_options == used - of_options


def test_every_option_of_the_installed_torchrun_is_there(lab):
    source = Path(importlib.util.find_spec("torch").origin).with_name("distributed") / "run.py"
    theirs = set(re.findall(r'add_argument\(\s+(?:"-\w",\s+)?"(--[a-z-]+)"', source.read_text()))
    assert len(theirs) >= 30
    assert theirs <= options_in_help(lab)


def test_each_help_opens_with_examples_whose_options_exist(lab):
    overview = lab.heeler("--help").stdout
    pages = help_of_commands(lab)
    for page in (overview, *pages.values()):
        examples = page.split("\n\n")[1].splitlines()
        assert 2 <= len(examples) <= 4 and max(map(len, page.splitlines())) <= 100, page
        for example in examples:
            name, arguments = re.fullmatch(r"\$ heeler (\w+)(.*) # \w.*", example).groups()
            assert all(f"  {option} " in pages[name] for option in re.findall(r"--[a-z-]+", arguments)), (
                example
            )
