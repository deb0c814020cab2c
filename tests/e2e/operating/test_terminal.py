"""Users' text cannot steer a terminal, and colour goes to terminals alone."""

import re

from harness import HEELER
from operating.common import COLOUR, HOSTILE, Terminal, assert_harmless, on_terminal, status_when

SCRIPT = """
    import os, threading, time, heeler
    text = os.environ["TEXT"]
    def work():
        heeler.beat()
        while not os.path.exists("go"): time.sleep(0.05)  # SOURCE
        raise ValueError(text)  # SOURCE
    work.__code__ = work.__code__.replace(co_name=text)
    threading.current_thread().name = text
    with heeler.section(text):
        work()
    """


def test_text_stays_text_in_every_command(lab):
    name = HOSTILE.replace("/", "")[:24]
    script = lab.write(f"{name}/{name}.py", SCRIPT.replace("SOURCE", "\x1b[2J\x9b\x07"))
    options = ["--stall-after", 0.5, "--redirects", 3, "--log-dir", script.parent, "--rdzv-id", name]
    job = lab.spawn(HEELER, "run", *options, script, env={"TEXT": HOSTILE})
    status_when(lab, job, lambda status: status["state"] == "stalled" and "last_incident" in status)
    shown = [on_terminal(lab, command, job.pid) for command in ("status", "why", "stacks")]
    (lab.folder / "go").touch()
    assert job.wait().code == 1
    shown += [job.stderr, on_terminal(lab, "report", script.parent / "report.json")]
    shown += [on_terminal(lab, HOSTILE), on_terminal(lab, "status", f"--{HOSTILE}")]
    for text in shown:
        assert "\\x1b]0;x\\x07" in text
        assert_harmless(COLOUR.sub("", text))


def test_colour_is_for_terminals_that_want_it(lab):
    arguments = ["--stall-after", 0.5, "--no-python", "sh", "-c", "heeler beat; exec sleep 1d"]
    job = lab.start(*arguments)
    job.wait_for(lambda: job.incidents, "a stall")
    job.wait_for_output("heeler: stall")
    for command in (["status", job.pid], ["why", job.pid], ["report", job.report_path]):
        assert COLOUR.search(on_terminal(lab, *command))
        assert "\x1b" not in on_terminal(lab, *command, env={"NO_COLOR": "1"})
        assert "\x1b" not in on_terminal(lab, *command, env={"TERM": "dumb"})
        assert "\x1b" not in lab.heeler(*command, env={"TERM": "xterm"}).stdout
    assert "\x1b" not in job.stderr
    for no_colour in ("", "1"):
        with Terminal(lab, HEELER, "run", "--no-python", "false", env={"NO_COLOR": no_colour}) as terminal:
            assert bool(COLOUR.search(terminal.finish())) == (not no_colour)


def test_version(lab):
    assert re.fullmatch(r"heeler \d+\.\d+\.\d+\n", lab.heeler("--version").stdout)
