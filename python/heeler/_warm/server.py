"""The fork server. src/agent/fork_server.c is its other end, and describes the protocol."""

from __future__ import annotations

import gc
import json
import os
import socket
import sys
import threading

from . import _native, standby
from .preload import ColdStart, Preloaded

_VARIABLE = "HEELER_FORK_SERVER"
_ROOM = "HEELER_ROOM"


def serve() -> None:
    """Return in each worker, and never in the server."""
    environment = dict(os.environ)
    settings = json.loads(os.environ.pop(_VARIABLE))
    # A Python that a preloaded module starts must not become a server too.
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]
    environment["PYTHONPATH"] = os.environ["PYTHONPATH"]
    channel = socket.socket(fileno=settings["fd"])
    channel.set_inheritable(False)
    preloaded = Preloaded()
    try:
        _warm_up(preloaded, settings["preload"], settings["per_rank"])
        line = _make_standbys_on_request(channel)
    except BaseException as error:
        try:
            channel.send(
                f"cold {error if isinstance(error, ColdStart) else repr(error)}".encode(errors="replace")
            )
        finally:
            os._exit(0)
    _become_rank(standby.await_orders(line), environment, preloaded, settings["per_rank"])


def _warm_up(preloaded: Preloaded, modules: list[str], per_rank: list[str]) -> None:
    collecting = gc.isenabled()
    gc.disable()
    # With this, asking whether there is a GPU does not initialise CUDA.
    asks_nvml = "PYTORCH_NVML_BASED_CUDA_CHECK" in os.environ
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    preloaded.load(modules, per_rank)
    if not asks_nvml:
        del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    if "HEELER_EXECUTABLE" in os.environ:
        standby.import_hooks()
    if standby.touched_gpu():
        raise ColdStart("a preloaded module has initialised CUDA, which does not survive a fork")
    _check_threads()
    preloaded.check_script()
    # A collection in a worker would otherwise write to, and so copy, every page of these modules.
    gc.freeze()
    if collecting:
        gc.enable()


def _check_threads() -> None:
    # OpenBLAS ends its threads at a fork, and starts them again when they are needed.
    if len(os.listdir("/proc/self/task")) > 1 and threading.active_count() == 1:
        child = os.fork()
        if child == 0:
            os._exit(0)
        os.waitpid(child, 0)
    extra = len(os.listdir("/proc/self/task")) - 1
    if extra:
        raise ColdStart(
            f"a preloaded module has started {extra} thread{'s' * (extra > 1)}, which a fork loses"
        )


def _make_standbys_on_request(channel: socket.socket) -> int:
    """Return a standby's own socket, in that standby."""
    while request := channel.recv(32):
        pairs = [socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(int(request))]
        reading, writing = os.pipe()
        # The standbys' parent exits, so that they become children of the agent, which is a subreaper.
        parent = os.fork()
        if parent == 0:
            own = _fork_standbys(pairs, writing)
            for end in (channel, *(end for pair in pairs for end in pair)):
                end.close()
            os.close(reading)
            os.close(writing)
            return own
        os.close(writing)
        os.waitpid(parent, 0)
        with open(reading, "rb") as file:
            pids = file.read().split()
        if len(pids) < len(pairs):
            raise ColdStart("the fork server could not fork")
        for pid, (for_agent, for_standby) in zip(pids, pairs):
            socket.send_fds(channel, [b"standby " + pid], [for_agent.fileno()])
            for_agent.close()
            for_standby.close()
    os._exit(0)


def _fork_standbys(pairs: list[tuple[socket.socket, socket.socket]], pids: int) -> int:
    try:
        for _, for_standby in pairs:
            pid = os.fork()
            if pid == 0:
                return for_standby.detach()
            os.write(pids, b"%d " % pid)
    except OSError:
        os._exit(1)
    os._exit(0)


def _become_rank(
    orders: standby.Orders, environment: dict[str, str], preloaded: Preloaded, per_rank: list[str]
) -> None:
    try:
        preloaded.check_script()
    except ColdStart as reason:
        if orders.environment.get("LOCAL_RANK") == "0":
            print(f"heeler: starting cold: {reason}", file=sys.stderr)
        os.execve(orders.arguments[0], orders.arguments, orders.environment)

    # Tools that look from outside, `heeler stacks` among them, find ranks in /proc/PID/environ.
    shown = [f"{name}={orders.environment[name]}\0" for name in per_rank if name in orders.environment]
    _native.overwrite_variable(_ROOM, os.fsencode("".join(shown)))
    standby.apply_environment(environment, orders.environment)
    if len(sys.argv) > 1:
        sys.argv[1:] = orders.arguments[1 - len(sys.argv) :]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[:] = orders.arguments
    standby.seed_generators(None)
    standby.connect_to_agent()
    seed = orders.environment.get("HEELER_SEED")
    if seed:
        standby.seed_generators(int(seed))
