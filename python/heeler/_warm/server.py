"""The fork server. src/node/agent/launcher/fork_server.c is its other end, and describes the protocol."""

from __future__ import annotations

import gc
import json
import os
import select
import socket
import sys
import time
from contextlib import suppress
from typing import Any, NoReturn

from . import _native, scout, standby, worker, yielding
from .installation import list_installed
from .preload import Preloader, Unfit, script_folder
from .sightings import Doubt, Sightings
from .step import Step
from .surroundings import Surroundings, package_of
from .telltales import Telltales

_VARIABLE = "HEELER_FORK_SERVER"
_MOST_SCOUTING_SECONDS = 3  # Of CPU time.
_FREE_SCOUTING_SECONDS = 0.5
_SLOWDOWN_OF_RECORDING = 2


def serve(first_modules: set[str]) -> None:
    """Return in each worker and scout, and never in the server."""
    started_with = dict(os.environ)
    settings = json.loads(os.environ.pop(_VARIABLE))
    # A Python that a preloaded module starts must not become a server too.
    for name, others in (("PYTHONPATH", slice(1, None)), ("LD_PRELOAD", slice(-1))):
        entries = os.environ.pop(name).split(":")[others]
        if entries:
            os.environ[name] = ":".join(entries)
    channel = socket.socket(fileno=settings["fd"])
    channel.set_inheritable(False)
    try:
        server = _Server(channel, settings, started_with)
        line = server.run()
    except scout.InScout:
        channel.detach()
        return
    except BaseException as error:
        try:
            reason = str(error) if isinstance(error, Doubt) else f"the fork server failed: {error!r}"
            channel.send(f"cold {reason}".encode(errors="replace"))
        finally:
            os._exit(0)
    for model in server.last_standbys[:1]:
        _native.prefault_like(model)
    worker.prepare(server.preloader)
    orders = standby.await_orders(line)
    with suppress(scout.InScout):
        worker.become(orders, server.preloader, server.sightings.teller, settings, first_modules)


class _Server:
    def __init__(
        self, channel: socket.socket, settings: dict[str, Any], started_with: dict[str, str]
    ) -> None:
        self._channel = channel
        self._settings = settings
        self._started_with = started_with
        self._is_unasked = settings["unasked"]
        # What runs unasked follows the cold workers, and sends no scout.
        self._explores = "began" not in settings and not self._is_unasked
        self._telltales = Telltales()
        self._installed = list_installed(sys.path)
        self.last_standbys: list[int] = []
        self._is_complete = False  # It has come to an import that it cannot make, so it makes no later one.
        self._unlearnt: list[tuple[str, Surroundings | str]] = []
        self._scouting_seconds = 0.0  # What each restart spends on the way to the early imports.
        if self._is_unasked:
            settings.setdefault("oom_score", yielding.swap_oom_score(yielding.FIRST_TO_BE_KILLED))
        if "HEELER_EXECUTABLE" in os.environ:
            standby.import_hooks()
        self.sightings = Sightings(settings["sightings"])
        settings.setdefault("unseen", [])
        began = settings.setdefault("began", time.time_ns())
        self.preloader = Preloader(settings["preload"], settings["per_rank"], began, self._is_unasked)

    def run(self) -> int:
        """Return a standby's own socket, in that standby."""
        if self._explores:
            self._check_asked_for()
        self._learn()
        while self._explores and not self._is_complete and _time_children() < _MOST_SCOUTING_SECONDS:
            count = len(self.preloader.steps)
            scout.explore(
                self.preloader,
                self.sightings.teller,
                self._settings["per_rank"],
                self._settings["own_arguments"],
            )
            self._learn()
            if len(self.preloader.steps) == count:
                break
        self._load_unseen()
        while True:
            ready, _, _ = select.select([self._channel.fileno(), self.sightings.fileno()], [], [])
            if self._has_news():
                self._channel.send(b"stale")
            if self._channel.fileno() not in ready:
                continue
            # The request stays in the socket, since learning may start the server again.
            if self._channel.recv(32, socket.MSG_PEEK) == b"0":
                self._channel.recv(32)
                self._check_job()
                self._channel.send(b"current")
                continue
            self._learn()
            if self._is_unasked and not self.preloader.steps:
                raise Doubt("nothing can be preloaded")
            line = self._make_standbys()
            if line is not None:
                return line

    def _check_asked_for(self) -> None:
        for name in self._settings["preload"]:
            if package_of(name) not in self.preloader.packages:
                print(f"not preloading {name}: it is your own code", file=sys.stderr)
        self._settings["unseen"] = [
            name for name in self._settings["preload"] if package_of(name) in self.preloader.packages
        ]

    def _has_news(self) -> bool:
        for name, news in self.sightings.take():
            step = self.preloader.owners.get(name)
            is_wanted = not (self._is_complete or self.sightings.is_start_over)
            if self._is_unasked and not isinstance(news, str) and (step or is_wanted):
                self._telltales.add(news.code)
            is_new = not step and is_wanted and package_of(name) in self.preloader.packages
            if is_new or (step and self._find_misfit(step, name, news)):
                self._unlearnt.append((name, news))
        return bool(self._unlearnt)

    def _find_misfit(self, step: Step, name: str, news: Surroundings | str) -> str | None:
        if isinstance(news, str):
            return news
        if self._is_unasked and name != step.name:
            return f"a rank imports {name} before it"
        return step.find_difference(news)

    def _learn(self) -> None:
        count = len(self.preloader.steps)
        while self._has_news():
            self._check_job()
            name, news = self._unlearnt.pop(0)
            step = self.preloader.owners.get(name)
            self._is_complete |= name == self._settings.get("stop_at")
            try:
                if not (step or self._is_complete or name in sys.modules or isinstance(news, str)):
                    self._load(name, news)
                    step = self.preloader.owners.get(name)
                if step and (reason := self._find_misfit(step, name, news)):
                    raise Unfit(step, reason)
            except Unfit as unfit:
                self._do_without(unfit)
        self._check_job()
        if len(self.preloader.steps) == count:
            return
        saved = self.preloader.seconds / _SLOWDOWN_OF_RECORDING
        if self._scouting_seconds > saved + _FREE_SCOUTING_SECONDS:
            raise Doubt("to check the script's start takes longer than its heavy imports")
        self.preloader.namespaces.add_missing()
        self.preloader.namespaces.forget_changes()  # Each worker would otherwise compare them all.
        self.last_standbys = []  # They used their memory otherwise than the next will.
        if self._is_unasked:
            # Its workers unfreeze these. The collector must have counted them, or it would walk them at once.
            gc.unfreeze()
            gc.collect()
            gc.freeze()

    def _load(self, name: str, seen: Surroundings) -> None:
        steps = self.preloader.steps
        is_late = self._is_unasked and (
            any(step.undoing for step in steps) or not scout.comes_to(self.preloader, name, seen)
        )
        self.preloader.load(name, seen, is_late=is_late)
        if self._is_unasked and not is_late:
            began = _time_children()
            if reason := scout.check(self.preloader, seen):
                raise Unfit(steps[-1], reason)
            self._scouting_seconds = _time_children() - began

    def _check_job(self) -> None:
        for changed in sorted({*list_installed(sys.path)} ^ {*self._installed}) if self._is_unasked else []:
            raise Doubt(f"{changed} has changed since the job began")
        if reason := self._telltales.find():
            raise Doubt(reason)

    def _load_unseen(self) -> None:
        """What --preload names, and the script has not yet been seen to import."""
        usual = Surroundings([script_folder(), *sys.path], os.getcwd())
        for name in list(self._settings["unseen"]):
            try:
                if self._is_complete or package_of(name) in sys.modules:
                    self._settings["unseen"].remove(name)
                else:
                    self.preloader.load(name, usual, is_a_guess=True)
            except Unfit as unfit:
                print(f"not preloading {name} yet: {unfit}", file=sys.stderr)
                self._do_without(unfit)

    def _do_without(self, unfit: Unfit) -> None:
        name = unfit.step.name
        if self._is_unasked and unfit.step is [*self.preloader.steps, unfit.step][0]:
            raise Doubt(f"{name} cannot be preloaded: {unfit}")
        if unfit.step.is_a_guess:
            self._settings["unseen"].remove(name)
        elif not unfit.is_gone:
            print(f"each worker imports {name} for itself: {unfit}", file=sys.stderr)
            self._settings["stop_at"] = name
        if not unfit.is_gone:
            self._start_again()

    def _start_again(self) -> NoReturn:
        """An import cannot be undone. The new server goes through the sightings, up to "stop_at"."""
        self._channel.set_inheritable(True)
        settings = json.dumps({**self._settings, "sightings": self.sightings.hand_down()})
        with open("/proc/self/cmdline", "rb") as file:
            arguments = file.read().split(b"\0")[:-1]
        os.execve(sys.executable, arguments, {**self._started_with, _VARIABLE: settings})

    def _make_standbys(self) -> int | None:
        request = self._channel.recv(32)
        if not request:
            os._exit(0)
        pairs = [socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(int(request))]
        reading, writing = os.pipe()
        # The standbys' parent exits, so that they become children of the agent, which is a subreaper.
        parent = os.fork()
        if parent == 0:
            own = _fork_standbys(pairs, writing)
            self.sightings.close()
            for end in (self._channel, *(end for pair in pairs for end in pair)):
                end.close()
            os.close(reading)
            os.close(writing)
            return own
        os.close(writing)
        os.waitpid(parent, 0)
        with open(reading, "rb") as file:
            pids = file.read().split()
        if len(pids) < len(pairs):
            raise OSError("it could not fork")
        self.last_standbys = [int(pid) for pid in pids]
        for pid, (for_agent, for_standby) in zip(pids, pairs):
            socket.send_fds(self._channel, [b"standby " + pid], [for_agent.fileno()])
            for_agent.close()
            for_standby.close()
        return None


def _time_children() -> float:
    return sum(os.times()[2:4])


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
