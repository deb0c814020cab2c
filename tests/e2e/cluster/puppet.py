"""A worker that announces itself, and then does what the test tells it through files in its folder."""

import fcntl
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

RANK = os.environ["RANK"]
ATTEMPT = os.environ["TORCHELASTIC_RESTART_COUNT"]
FOLDER = Path("puppets")


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def is_running(path):
    """One that heeler holds still can do nothing."""
    try:
        status = Path(f"/proc/{json.loads(path.read_text())['pid']}/stat").read_text()
    except OSError:
        return False
    return is_locked(path) and status.rpartition(") ")[2][0] != "T"


def note(name):
    with (FOLDER / name).open("a") as file:
        file.write(RANK + "\n")


def on_warning(number, frame):
    note("warned")


def announce():
    """Return a file that stays locked while this process lives."""
    own = FOLDER / f"{time.monotonic_ns():020}.{ATTEMPT}.new"
    file = own.open("w")
    fcntl.flock(file, fcntl.LOCK_EX)
    if any(is_running(other) for other in FOLDER.glob("*.json") if other.suffixes[0] != f".{ATTEMPT}"):
        note("overlap")
    json.dump({**os.environ, "pid": os.getpid(), "host": socket.gethostname()}, file)
    file.flush()
    own.rename(own.with_suffix(".json"))
    return file


def next_order():
    while True:
        for target in (RANK, "all"):
            order = FOLDER / f"order.{ATTEMPT}.{target}"
            if order.is_symlink():
                return os.readlink(order)
        time.sleep(0.03)


if "--heed-warning" in sys.argv:
    signal.signal(signal.SIGUSR1, on_warning)
if "--ignore-term" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
socket.create_connection((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))).close()
lock = announce()
order = next_order()
if order == "raise":
    raise ValueError("as ordered")  # <- culprit
if order == "step":
    import heeler

    heeler.beat()
    signal.pause()
sys.exit(int(order))
