"""Follows a page of docs/guides as its reader would, in one shell.

- A block whose first comment is a file's name, as in `# train.py`, is saved under that name.
- In a `console` block, a line that starts with `$ ` is typed. It exits with 0, or as `# exits with N` says.
- The lines below a command must be in its output. `...` stands for more lines, or for the rest of one.
  Times, shares, pids, hosts, folders and the step that a job had got to may differ.
- After a command that ends with `&`, the reader waits for the lines below it.
"""

import re
import subprocess

from harness import ROOT

GUIDES = ROOT / "docs/guides"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#!.*\n)?# (\w[\w-]*\.\w+)\n")
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
VARYING = {
    r"[A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d": "TIME",
    r"\b\d[\d.]* ?(µs|ms|s|min)\b": "AMOUNT",
    r"\b[\d.]+%": "SHARE",
    r"\b(pid|job) \d+": r"\1 PID",
    r"(PID on|AMOUNT on) [\w.-]+": r"\1 HOST",
    r"(?<![\w.])~?/\S+/": "FOLDER/",
    r"(resumed at step|state of step|step=\+\d+) +\d+": r"\1 N",
    r"; \d+ steps? to make again": "",
    r"(?m)^\d+ +\d+ +AMOUNT/step +SHARE .*": "A RANK'S PACE",
    r" +": " ",
}


def settled(text):
    """The text without what differs from one run to the next."""
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return text


def shows(output, shown):
    """Whether the output has the lines that the page shows, in their order."""
    lines = iter(settled(output).splitlines())

    def comes(wanted):
        start = wanted.removesuffix("...")
        return any(line == wanted if start == wanted else line.startswith(start) for line in lines)

    return all(comes(wanted) for wanted in settled(shown).splitlines() if wanted not in ("", "..."))


def files_of(page):
    blocks = (text for _, text in BLOCK.findall(page.read_text()))
    return {name[1]: text for text in blocks if (name := FILE_NAME.match(text))}


def commands_of(page):
    sessions = (text for language, text in BLOCK.findall(page.read_text()) if language == "console")
    return [command for text in sessions for command in COMMAND.findall(text)]


def type_command(shell, command, shown):
    start = len(shell.stdout)
    status = shell.stdout_path.with_suffix(".status")
    status.write_text("")
    shell.process.stdin.write(f"{{ {command}\n}} </dev/null; echo $? >'{status}'\n".encode())
    shell.process.stdin.flush()
    code = shell.wait_for(status.read_text, f"the end of `{command}`")
    expected = re.search(r"# exits with (\d+)", command)
    assert int(code) == (int(expected[1]) if expected else 0), f"{command}\n{shell.stdout[start:]}"
    if command.endswith("&"):
        shell.wait_for(lambda: shows(shell.stdout[start:], shown), repr(shown))
    assert shows(shell.stdout[start:], shown), f"{command}\n{shell.stdout[start:]}"


def follow(page, lab, host=None):
    """Save the page's files in the lab's folder, and type its commands there, or on a host of a network."""
    for name, text in files_of(page).items():
        lab.write(name, text)
    # The tests may run as root, and on fewer cores than a page has ranks.
    mpi = ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe")
    shell = (host or lab).spawn(
        "bash", env=dict.fromkeys(mpi, 1), stdin=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    commands = commands_of(page)
    assert commands
    for command, shown in commands:
        type_command(shell, command, shown)
    type_command(shell, "wait", "")
