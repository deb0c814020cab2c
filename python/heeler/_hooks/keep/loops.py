"""The loops that are open, which are the script's position, and the way back to a position that was kept."""

from __future__ import annotations

import gc
import inspect
import itertools
import linecache
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from types import FrameType, GeneratorType
from typing import Any

from .belongings import Belongings
from .generators import Snapshot, pack
from .iterators import Iterators
from .sources import Source

_COUNTERS = (enumerate, zip, itertools.islice)


def site_of(frame: FrameType) -> str:
    """Names a call by its text, since an edit elsewhere changes its line's number."""
    text = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip() or frame.f_lineno
    return f"{frame.f_code.co_name}:{zlib.crc32(str(text).encode(errors='replace')):08x}"


def _passing_frames() -> Iterator[FrameType]:
    """Those of the running loop, and of the generators that pass on its items, such as a progress bar's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not Loops.run.__code__:
        frame = frame.f_back
    while frame is not None and frame.f_code.co_flags & inspect.CO_GENERATOR:
        yield frame
        frame = frame.f_back


def driver_of_loop() -> FrameType | None:
    """The frame that asks the running loop for its items."""
    frames = list(_passing_frames())
    return frames[0].f_back if frames else None


def counter_around_loop() -> str | None:
    """Names what counts the running loop's items from outside. It has no frame, so this searches the heap."""
    frames = list(_passing_frames())
    for counter in [each for each in gc.get_objects() if issubclass(type(each), _COUNTERS)]:
        held = gc.get_referents(counter)
        held += [each for part in held if type(part) is tuple for each in part]
        if any(type(each) is GeneratorType and each.gi_frame in frames for each in held):
            return type(counter).__name__
    return None


def _is_loop(iterator: object) -> bool:
    return type(iterator) is GeneratorType and iterator.gi_code is Loops.run.__code__


class Loop:
    """One pass over a source. The code that leads to it runs again, so it notes the generators on the way."""

    def __init__(self, source: Source, site: str, outer: Loop | None) -> None:
        self.source, self.site = source, site
        self.earlier = dict(outer.inner) if outer else {}  # The passes before it in the same turn, by site.
        self.before = outer.after_inner if outer else None
        self.at_start: Snapshot | None = None
        self.at_turn: Snapshot | None = None  # As its latest item was asked for.
        self.start: dict[str, Any] = {}
        self.taken = 0
        self.step_at_turn = 0
        self.inner: Counter[str] = Counter()
        self.after_inner: Snapshot | None = None

    def begin_turn(self, step: int) -> None:
        self.taken += 1
        self.step_at_turn = step
        self.inner.clear()
        self.after_inner = None

    def mark(self, is_innermost: bool) -> dict[str, Any]:
        return {
            "site": self.site,
            "earlier": self.earlier,
            "taken": self.taken,
            "start": {
                **self.start,
                "length": self.source.length,
                "generators": pack(self.start["generators"]),
            },
            "state": self.source.own_state() if is_innermost else None,
            **{name: pack(getattr(self, name)) for name in ("before", "at_start", "at_turn")},
        }

    def came_before(self, mark: dict[str, Any]) -> bool:
        """Whether this pass was over by the time of the marked one."""
        if self.site == mark["site"]:
            return bool(self.earlier.get(self.site, 0) < mark["earlier"].get(self.site, 0))
        # A line that is new has been edited, so only its place among the others can tell.
        return self.site in mark["earlier"] or sum(self.earlier.values()) < sum(mark["earlier"].values())


class Loops:
    """Counts steps, and only iterates. A subclass keeps the state."""

    def __init__(self, belongings: Belongings) -> None:
        self.step = 0
        self.iterators = Iterators(_is_loop)
        self.counts_turns = not belongings.optimizers
        belongings.count_steps(self.count_step)
        self.open = [Loop(Source(()), "", None)]  # The first stands for the script.

    def run(self, source: Source, site: str) -> Iterator[Any]:
        outer = self.open[-1]
        loop = Loop(source, site, outer)
        outer.inner[site] += 1
        if self.passes_over(loop):
            return
        self.open.append(loop)
        try:
            for item in self.begin_pass(loop):
                loop.begin_turn(self.step)
                yield item
                if loop not in self.open:
                    self.lose_sight()
                    continue
                del self.open[self.open.index(loop) + 1 :]
                if self.counts_turns and not loop.inner:
                    self.count_step()
                self.end_turn(loop)
            self.end_pass()
        finally:
            if loop in self.open:
                del self.open[self.open.index(loop) :]
                self.leave(outer)

    def count_step(self, optimizer: object = None) -> None:
        self.step += 1

    def passes_over(self, loop: Loop) -> bool:
        return False

    def begin_pass(self, loop: Loop) -> Iterator[Any]:
        return loop.source.items()

    def end_turn(self, loop: Loop) -> None:
        """The loop is about to ask for its next item."""

    def end_pass(self) -> None:
        """A loop has run out of items."""

    def leave(self, outer: Loop) -> None:
        """A loop is over, perhaps by a break or an exception."""

    def lose_sight(self) -> None:
        """A loop goes on after the one around it has moved on."""
