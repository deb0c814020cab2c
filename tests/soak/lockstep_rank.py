"""A rank that steps in time with the others through rank 0, and fails when one of them goes."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import struct
import time

import heeler

ATTEMPT = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
RANK = int(os.environ["RANK"])
FLOCK = struct.Struct("hhqqi4x")


def hold_lock() -> None:
    """Each process of an attempt, daemons too, holds that attempt's byte. No earlier one may be held."""
    fd = os.open("lock", os.O_RDWR | os.O_CREAT, 0o600)
    earlier = fcntl.fcntl(fd, fcntl.F_OFD_GETLK, FLOCK.pack(fcntl.F_WRLCK, 0, 0, ATTEMPT + 1, 0))
    fcntl.fcntl(fd, fcntl.F_OFD_SETLK, FLOCK.pack(fcntl.F_RDLCK, 0, ATTEMPT + 1, 1, 0))
    if FLOCK.unpack(earlier)[0] != fcntl.F_UNLCK:
        os.write(2, b"soak: attempt %d began beside an earlier one\n" % ATTEMPT)


def leave_daemon() -> None:
    if os.fork():
        return
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork():
        os._exit(0)
    while True:
        signal.pause()


def wait_at_gate() -> None:
    """Hold the job still while the soak measures heeler."""
    os.write(2, b"gate %d %d\n" % (ATTEMPT, os.getpid()))
    while not os.path.exists(f"open.{ATTEMPT}"):
        time.sleep(0.005)


def connect_ranks() -> list[socket.socket]:
    address = f"\0{os.environ['SOAK_NAME']}/{ATTEMPT}"
    own = socket.socket(socket.AF_UNIX)
    if RANK != 0:
        while own.connect_ex(address):
            time.sleep(0.001)
        return [own]
    own.bind(address)
    own.listen()
    return [own.accept()[0] for _ in range(1, int(os.environ["WORLD_SIZE"]))]


def receive_from(peers: list[socket.socket]) -> None:
    for peer in peers:
        if not peer.recv(1):
            raise ConnectionResetError("Connection reset by peer")


def main() -> None:
    hold_lock()
    if os.environ["SOAK_DAEMONS"] == "1" and RANK == 0:
        leave_daemon()
    if ATTEMPT % int(os.environ["SOAK_GATE_EVERY"]) == 1:
        wait_at_gate()
    peers = connect_ranks()
    while True:
        if RANK == 0:
            receive_from(peers)
        for peer in peers:
            peer.send(b".")
        if RANK != 0:
            receive_from(peers)
        heeler.beat()


if __name__ == "__main__":
    main()
