"""heeler under a real interactive shell, on a real pty."""

import shutil
import termios

import pytest
from harness import process_state, wait_until
from interactive import PROMPT


def test_a_worker_sees_a_terminal_that_follows_the_size_and_changes_no_bytes(lab, terminal):
    lab.write(
        "size.py",
        """
        import os, signal

        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        print("terminals", [os.isatty(fd) for fd in range(3)], *os.get_terminal_size(2), "a\\tb\\rc")
        signal.sigwait([signal.SIGWINCH])
        print("resized", *os.get_terminal_size(1))
        """,
    )
    terminal.type("heeler run size.py\n")
    assert terminal.expect("terminals (.*?)\n")[1] == "[True, True, True] 101 33 a\tb\rc\r"
    terminal.resize(20, 70)
    assert terminal.expect("resized (.*?)\r")[1] == "70 20"
    assert terminal.exit_code() == 0


def test_only_the_stream_that_goes_to_the_terminal_is_one(lab, terminal):
    lab.write("which.py", "import os, sys; print('terminals', os.isatty(1), os.isatty(2), file=sys.stderr)")
    terminal.type("heeler run which.py > file\n")
    assert terminal.expect("terminals (.*?)\r")[1] == "False True"


def test_tqdm_draws_across_the_width_as_it_goes(lab, terminal):
    lab.write(
        "bar.py",
        """
        from tqdm import tqdm

        for step in tqdm(range(2), mininterval=0, ascii=True, disable=None):
            if step:
                input()
        """,
    )
    terminal.type("heeler run bar.py\n")
    assert len(terminal.expect(r"\r( 50%[^\r]*?\])")[1]) == 100
    terminal.type("\n")
    terminal.expect("100%")
    assert terminal.exit_code() == 0


def test_breakpoint_gives_a_working_prompt(lab, terminal):
    lab.write(
        "debug.py",
        "import os\nsecret = 6\nif os.environ['RANK'] == '1':\n    breakpoint()\n    print('on')\n",
    )
    terminal.type("heeler run --nproc-per-node 2 debug.py\n")
    terminal.expect(r"\(Pdb\) ")
    terminal.type("p secret * 7\n")
    terminal.expect(r"42\r\n.*\(Pdb\) ")
    terminal.type("c\n")
    terminal.expect("on\r\n")
    assert terminal.exit_code() == 0


def test_getpass_shows_nothing_of_the_password(lab, terminal):
    lab.write("ask.py", "import getpass; print('length', len(getpass.getpass()))")
    terminal.type("heeler run ask.py\n")
    terminal.expect("Password: ")
    terminal.type("sesame\n")
    terminal.expect("length 6")
    assert "sesame" not in terminal.screen


@pytest.mark.parametrize("pager", ["less", "more"])
def test_a_pager_in_one_rank_gets_its_keys_and_leaves_the_rest_to_standard_input(lab, terminal, pager):
    if not shutil.which(pager):
        pytest.skip(f"needs {pager}")
    source = """
        import os, pydoc
        if os.environ["RANK"] == "1":
            pydoc.pager("".join(f"line {number}.\\n" for number in range(500)))
            print("got", input("name? "))
    """
    lab.write("page.py", source)
    modes = terminal.modes()
    terminal.type(f"MANPAGER={pager} heeler run --nproc-per-node 2 page.py\n")
    terminal.expect(r"line 31\.")
    terminal.type(" ")
    terminal.expect(r"line 60\.")
    terminal.type("q")
    terminal.expect(r"name\? ")
    terminal.type("you\n")
    terminal.expect("got you")
    assert terminal.exit_code() == 0
    assert terminal.modes() == modes


def test_curses_gets_single_keys_unechoed_also_after_ctrl_z_and_a_crash_leaves_the_terminal_sound(
    lab, terminal
):
    source = """
        import curses, os, pathlib
        pathlib.Path("pid").write_text(str(os.getpid()))
        screen = curses.initscr()
        curses.noecho(), curses.cbreak(), screen.keypad(True)
        screen.addstr(0, 0, "waiting")
        while (key := screen.getkey()) != "x":
            screen.clear()
            screen.addstr(0, 0, f"<{key}>")
        os._exit(3)
    """
    lab.write("keys.py", source)
    modes = terminal.modes()
    terminal.type("heeler run keys.py\n")
    terminal.expect("waiting")
    assert not terminal.modes()[1] & termios.ONLCR
    terminal.type("\x1bOA")
    terminal.expect("<KEY_UP>")
    assert "^[" not in terminal.screen
    terminal.type("\x1a")
    terminal.expect(f"Stopped.*{PROMPT}")
    # Until it has stopped, the rank would read what is meant for the shell.
    wait_until(lambda: process_state((lab.folder / "pid").read_text()) == "T", "the rank to stop")
    terminal.type("fg\n")
    wait_until(lambda: not terminal.modes()[3] & termios.ICANON, "the program's modes")
    terminal.type("j")
    terminal.expect("<j>")
    terminal.type("x")
    assert terminal.exit_code() == 3
    assert terminal.modes() == modes


def test_ctrl_c_reaches_each_rank_once_and_a_second_one_kills(lab, terminal):
    lab.write(
        "stubborn.py",
        """
        import os, signal, time

        signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
        os.write(1, b"worker %d\\n" % os.getpid())
        time.sleep(600)
        """,
    )
    terminal.type("heeler run --nproc-per-node 2 --shutdown-timeout 600 stubborn.py\n")
    pids = [terminal.expect(r"worker (\d+)\r")[1] for _ in range(2)]
    terminal.type("\x03")
    terminal.expect("interrupted\r.*interrupted\r")
    assert all(process_state(pid) in "RS" for pid in pids)
    assert terminal.screen.count("interrupted\r") == 2
    terminal.type("\x03")
    assert terminal.exit_code() == 130
    assert [process_state(pid) for pid in pids] == [None, None]


def test_ctrl_z_stops_the_whole_tree_and_fg_resumes_it_with_no_false_hang(lab, terminal):
    lab.write(
        "steady.py",
        """
        import os, subprocess, time
        import heeler

        child = subprocess.Popen(["sleep", "600"])
        heeler.beat()
        os.write(1, b"pids %d %d\\n" % (os.getpid(), child.pid))
        while not os.path.exists("finish"):
            heeler.beat()
            time.sleep(0.05)
        child.kill()
        """,
    )
    terminal.type("heeler run --nproc-per-node 2 --hang-timeout 5 steady.py\n")
    pids = [pid for _ in range(2) for pid in terminal.expect(r"pids (\d+) (\d+)\r").groups()]
    terminal.type("\x1a")
    terminal.expect(f"Stopped.*{PROMPT}")
    wait_until(lambda: all(process_state(pid) == "T" for pid in pids), "the tree to stop")
    terminal.type("sleep 6; fg\n")
    wait_until(lambda: all(process_state(pid) != "T" for pid in pids), "the tree to go on")
    (lab.folder / "finish").touch()
    assert terminal.exit_code() == 0
    assert "heeler: hang" not in terminal.screen
