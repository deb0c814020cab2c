"""The manual page and completion, as installed, in the real programs."""

import re

import pytest
from harness import BIN, HEELER
from operating.common import Terminal, private_host

SHARE = BIN.parent / "share"
# In both shells Ctrl-T shows the line as it stands, and then drops it.
SHELLS = {
    "bash": (
        ["bash", "--norc", "--noprofile"],
        f"XDG_DATA_DIRS={SHARE}; . /usr/share/bash-completion/bash_completion\n"
        """bind -x '"\\C-t": printf "<%s>LI""NE\\n" "$READLINE_LINE"; READLINE_LINE='\n""",
    ),
    "zsh": (
        ["zsh", "-f"],
        f"fpath=({SHARE}/zsh/site-functions $fpath); autoload compinit; compinit -u -D; unsetopt automenu\n"
        """show() { printf "<%s>LI""NE\\n" "$BUFFER"; BUFFER= }; zle -N show; bindkey -e '^T' show\n""",
    ),
}
COMPLETIONS = {
    "heeler doc": "heeler doctor",
    "heeler run --hang": "heeler run --hang-timeout",
    "heeler run --hang-timeout a": "heeler run --hang-timeout auto",
    "heeler run --hang-timeout=a": "heeler run --hang-timeout=auto",
    "heeler run --nproc-per-node 2 --stop-signal H": "heeler run --nproc-per-node 2 --stop-signal HUP",
    "heeler run --log-dir tr": "heeler run --log-dir trials/",
    "heeler run -t 3 --standalone --role=a tra": "heeler run -t 3 --standalone --role=a train.py",
    "heeler run train.py --hang": "heeler run train.py --hang",
    "heeler drill --fau": "heeler drill --faults",
    "heeler drill --hang-timeout a": "heeler drill --hang-timeout auto",
    "heeler drill train.py --fau": "heeler drill train.py --fau",
    "heeler report train.py --ht": "heeler report train.py --html",
    "heeler status --w": "heeler status --watch",
    "heeler completion z": "heeler completion zsh",
}


def commands(lab):
    return re.findall(r"^  (\w+) ", lab.heeler("--help").stdout, re.MULTILINE)


def options_in_help(lab, command):
    return set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", lab.heeler("help", command).stdout, re.MULTILINE))


def complete(terminal, line):
    count = terminal.text.count(">LINE")
    terminal.type(f"{line}\t\x14")
    terminal.wait_for(">LINE", count + 1)
    return re.findall(r"<([^<]*)>LINE", terminal.text)[-1].rstrip(" =")


def set_up(terminal, setup):
    terminal.type(f"{setup}echo SET''UP\n")
    terminal.wait_for("SETUP")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(lab, shell):
    lab.write("train.py", "")
    lab.write("trials/keep", "")
    command, setup = SHELLS[shell]
    with Terminal(lab, "setsid", "--ctty", "--wait", *command, env={"HOME": lab.folder}) as terminal:
        set_up(terminal, setup)
        assert {line: complete(terminal, line) for line in COMPLETIONS} == COMPLETIONS


@pytest.mark.parametrize("shell", SHELLS)
def test_the_printed_script_completes_jobs(lab, shell):
    host = private_host(lab)
    job = lab.spawn(*host, HEELER, "run", "--no-python", "sh", "-c", "echo up; exec sleep 1d")
    job.wait_for_output("up")
    command, setup = SHELLS[shell]
    start = "autoload compinit; compinit -u -D; " if shell == "zsh" else ""
    with Terminal(lab, *host, "setsid", "--ctty", "--wait", *command, env={"HOME": lab.folder}) as terminal:
        set_up(terminal, f"{start}source <(heeler completion {shell})\n{setup.splitlines()[1]}\n")
        assert complete(terminal, "heeler why ") == f"heeler why {job.pid}"


def test_completion_offers_the_options_in_each_commands_help(lab):
    script = 'source <(heeler completion bash); COMP_WORDS=(heeler "$1" --) COMP_CWORD=2; _heeler'
    assert len(commands(lab)) >= 8
    for command in commands(lab):
        offered = lab.spawn("bash", "-c", script + '; echo "${COMPREPLY[@]}"', "bash", command).wait()
        assert set(offered.stdout.split()) == options_in_help(lab, command) | {"--help"}, command


def test_man_finds_a_page_with_every_command_and_option(lab):
    page = lab.spawn("man", "--warnings=w", "heeler", env={"MANPATH": None, "MANWIDTH": 80}).wait()
    assert (page.code, page.stderr) == (0, "")
    for command in commands(lab):
        assert f"\n   heeler {command}\n" in page.stdout
        assert options_in_help(lab, command) <= set(re.findall(r"--[a-z-]+", page.stdout))
    assert "HEELER_HANG_TIMEOUT" in page.stdout


@pytest.mark.parametrize(
    "arguments",
    [["completion"], ["completion", "fish"], ["status", "a", "b"], ["why", "--watch"], ["doctor", "x"]],
)
def test_bad_usage(lab, arguments):
    result = lab.heeler(*arguments)
    assert (result.code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
