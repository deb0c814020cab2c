"""Keeps the state as the script's loops turn, and brings the script back to where it was."""

from __future__ import annotations

import atexit
import contextlib
import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..interruptions import is_the_scripts
from . import _native, earlier_saves
from .belongings import Belongings
from .copying import Copying
from .generators import Snapshot, pack
from .loops import Loop, Loops, counter_around_loop, driver_of_loop
from .problems import CannotKeepError, RefusedError, warn
from .saved import Saved, facts_of
from .things import Container


class Post(NamedTuple):
    """A call of keep(), and the rank that makes it."""

    call: int
    rank: int
    world_size: int
    steps_before: int
    every: int
    writes_shared: bool


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Tells the agent of state that no further attempt could use either, and ends the script."""
    try:
        yield
    except Exception as error:
        if (
            is_the_scripts(error)
            or isinstance(error, (OSError, MemoryError))
            or "out of memory" in str(error)
        ):
            raise
        is_foreseen = isinstance(error, RefusedError)
        reason = str(error) if is_foreseen else f"restoring it failed: {error!r}"
        _native.refuse(reason.encode(errors="replace"))
        raise RefusedError(f"heeler cannot use the kept state: {reason}") from (
            None if is_foreseen else error
        )


class Keeper(Loops):
    def __init__(self, belongings: Belongings, post: Post, saved: Saved | None, step: int) -> None:
        super().__init__(belongings)
        self.step = step
        self.is_closed = True  # Until it has started, which may fail.
        self.is_resized = False
        self.doubts: list[str] = []  # They go with each copy.
        self._post, self._saved = post, saved
        self._things, self._training = belongings.gather()
        self._generators = belongings.generators
        self._copying = Copying(post.writes_shared, self._training.restless if self._training else set())
        self._steps_before = post.steps_before
        self._way: list[dict[str, Any]] = []  # The marks of the loops that the script has yet to enter again.
        self._inexact: list[str] = []
        # It names the stashes, so that a later job finds one that this job leaves.
        self._lineage: int = (saved.state if saved else {}).get("lineage", _native.session())
        self._command = earlier_saves.digest_of_command()
        self._entered_at = 0  # When the latest loop began.
        self._stepper: int | None = None  # The thread that made the last step.
        self._failures = self._rests = 0
        # What cannot be kept is refused now, if it is there already.
        self._take_things(self._copying.new_walk())
        facts = facts_of(self._things)
        self._facts = f'"facts":{json.dumps(json.dumps(facts))}'
        if saved is None:
            _native.start_from(self._job_step())
        else:
            with refusing():
                self._set_out(saved, facts)
        self._at_keep: Snapshot | None = None
        self._guarded(self._note_keep)
        self._offered_step = self.step
        if self._training:
            self._training.watch(self._settle)
        self.is_closed = False
        atexit.register(self.close, is_exit=True)
        if saved is not None:
            is_run_alike = saved.state.get("command", self._command) == self._command and not self.is_resized
            earlier_saves.begin(self._lineage, is_run_alike, *saved.state.get("times", (time.time_ns(), 0)))

    def _job_step(self) -> int:
        return self._steps_before + self.step

    def _is_active(self) -> bool:
        return not self.is_closed and _native.latest_call() == self._post.call

    def close(self, is_exit: bool = False) -> None:
        atexit.unregister(self.close)
        if self._training:
            self._training.stop_watching()
        if self._is_active():
            _native.stop_numbering()
            (self._copying.abandon if _native.is_copying() else self._settle)()
            if self._way:
                self._leave_way(is_exit)
        self.is_closed, self._way = True, []

    def _leave_way(self, is_exit: bool) -> None:
        if is_exit and hasattr(sys, "last_value"):
            return  # The agent puts the saves back, once the other ranks are gone too.
        has_failed = not is_exit and sys.exc_info()[0] is not None
        earlier_saves.leave(_native.CUT_SHORT if has_failed else _native.FINISHED, is_exit)
        if not has_failed:
            warn(f"the script did not come back to the loop in which it was at step {self._job_step()}")

    # Restoring

    def _set_out(self, saved: Saved, facts: dict[str, Any]) -> None:
        state, world_size = saved.state, self._post.world_size
        self.is_resized = state["world_size"] != world_size
        if self.is_resized:
            saved.check_resize(world_size)
            saved.drop_unlisted_buffers()
            self._inexact.append(f"the number of ranks changed from {state['world_size']} to {world_size}")
            self._generators.are_anothers = (
                state["rank"] != self._post.rank and not saved.has_generators_alike()
            )
        saved.check_things(self._things, facts)
        self._way = saved.marks()
        self._inexact += state["doubts"]
        self._steps_before = saved.job_step - state["step"]
        self._restore_things(saved, is_final=False)
        self._generators.restore(saved.rebuild().value(state["generators_at_keep"]))
        _native.start_from(saved.job_step)

    def _restore_things(self, saved: Saved, is_final: bool, but: object = None) -> None:
        rebuild = saved.rebuild()
        for thing in self._things:
            if thing.value is not but:
                thing.restore(rebuild, saved.state["things"][thing.name], is_final)
        if self._training and is_final:
            self._training.restore(rebuild, saved.state["training"], not self.is_resized)
        self.step = saved.state["step"]

    def _restore_items(self, iterable: object) -> None:
        """A loop may be over a kept list, which the code on the way here has shuffled once more."""
        saved = self._saved
        assert saved is not None
        for thing in self._things:
            if thing.value is iterable and isinstance(thing, Container):
                with refusing():
                    thing.restore(saved.rebuild(), saved.state["things"][thing.name], True)

    def _return_to(self, loop: Loop, mark: dict[str, Any]) -> Iterator[Any]:
        source, taken, is_last = loop.source, mark["taken"], not self._way
        loop.start, loop.before = mark["start"], mark["before"]
        loop.at_start, loop.at_turn = mark["at_start"], mark["at_turn"]
        self._restore_items(source.iterable)
        # An outer loop gives the item that was in flight again.
        loop.taken = source.place_after(taken if is_last else taken - 1, mark["start"], self.is_resized)
        if loop.taken and (counter := counter_around_loop()):
            self._inexact.append(f"{counter}() is around kept.loop, and began anew: put it inside")
        if loop.site != mark["site"] and source.length != mark["start"]["length"]:
            self._inexact.append("a loop with another line and length has taken the kept position")
        if is_last and (wrapper := self.iterators.wrapper_around(driver_of_loop())):
            self._inexact.append(
                f"{wrapper}() is around kept.loop, and may have fetched ahead: put it inside"
            )
        source.prepare(mark["start"])
        loop.start = {**loop.start, "first": source.first()}
        self._generators.restore(loop.at_start)

        def rewind() -> None:
            self._generators.restore(loop.at_turn)

        state = None if self.is_resized else mark["state"]
        items = source.seek(loop.taken, state, rewind if is_last else lambda: None)
        self._inexact += source.doubts
        if is_last:
            self._arrive(_native.ARRIVED, but=source.iterable)
            loop.at_turn = self._generators.snapshot()
        else:
            rewind()
        return items

    def _arrive(self, ending: int, but: object = None) -> None:
        """The code on the way here has run again, and may have changed anything."""
        saved, self._saved, self._way = self._saved, None, []
        assert saved is not None
        if self._training and not self.is_resized:
            self._training.restore_replicas(saved.state["training"])
        with refusing():
            self._restore_things(saved, is_final=True, but=but)
            self._generators.restore(saved.rebuild().value(saved.state["generators"]))
        self._offered_step = self.step
        for loop in self.open:
            loop.step_at_turn = self.step
        earlier_saves.arrive(ending, "; ".join(dict.fromkeys(self._inexact)))

    def _give_up_way(self) -> None:
        self._inexact.append("the script did not come back to the loop in which it was")
        self._arrive(_native.FINISHED)

    # The script's events

    def passes_over(self, loop: Loop) -> bool:
        if not self._way:
            return False
        mark = self._way[0]
        if not loop.came_before(mark):
            _native.go_on(_native.INSIDE)
            return False
        if loop.site == mark["site"]:
            self._inexact.append("the code between a loop's earlier passes ran again, with later state")
        _native.go_on(_native.AFTER)
        self._generators.restore(mark["before"])
        return True

    def begin_pass(self, loop: Loop) -> Iterator[Any]:
        if not self._is_active():
            return loop.source.items()
        if self._training and self._stepper is None:
            self._guarded(self._training.note_loop)
        self._entered_at = time.time_ns()
        self._guarded(self._note_pass, loop)
        if self._way:
            return self._return_to(loop, self._way.pop(0))
        self._guarded(self._note_start, loop)
        items = loop.source.items()
        self._guarded(self._note_turn, loop)
        return items

    def _note_pass(self, loop: Loop) -> None:
        self._doubt(self.iterators.note_pass(loop.site, loop.source))
        if self.iterators.packages and loop.site in loop.earlier and self.open[1] is loop:
            warn(
                "kept.loop is inside a plain loop, whose earlier turns a restart would run again: "
                "give that loop to kept.loop too"
            )

    def _note_keep(self) -> None:
        self._at_keep = self._generators.snapshot()

    def _note_start(self, loop: Loop) -> None:
        loop.start, loop.at_start = loop.source.describe_start(), self._generators.snapshot()

    def _note_turn(self, loop: Loop) -> None:
        loop.at_turn = self._generators.snapshot()

    def count_step(self, optimizer: object = None) -> None:
        self.step += 1
        if not self._is_active():
            return
        if self._training and optimizer is not None:
            self._guarded(self._training.note_step, optimizer)
        if not self._way:
            self._stepper = threading.get_ident()
            _native.tell_step(self._job_step())

    def end_turn(self, loop: Loop) -> None:
        if not self._is_active():
            return
        if self._stepper not in (None, threading.get_ident()):
            warn("a loop that runs beside the steps, on another thread, keeps nothing")
            return
        if self._way:
            self._give_up_way()
        if self._copying.is_under_way and not _native.is_copying():
            self._settle()
        # Only the first boundary after a step will do, so that ranks at one step are at one place.
        if self.step != self._offered_step and self.step != loop.step_at_turn:
            self._offered_step = self.step
            self._offer()
        self._guarded(self._note_turn, loop)

    def end_pass(self) -> None:
        if self._way and self._is_active():
            self._give_up_way()
        # What follows a loop often changes the parameters, or takes long.
        if not self.counts_turns and self._stepper == threading.get_ident():
            self._settle()

    def leave(self, outer: Loop) -> None:
        if self._is_active():
            self._guarded(self._note_end, outer)

    def _note_end(self, outer: Loop) -> None:
        outer.after_inner = self._generators.snapshot()

    def lose_sight(self) -> None:
        self._doubt(["a loop went on across turns of the loop around it, so its position was not kept"])

    def _doubt(self, doubts: list[str]) -> None:
        self.doubts += [doubt for doubt in doubts if doubt not in self.doubts]

    # Copying

    def _guarded(self, action: Callable[..., None], *args: object) -> bool:
        try:
            action(*args)
        except Exception as error:
            if is_the_scripts(error):
                raise
            reason = str(error) if isinstance(error, CannotKeepError) else repr(error)
            if not self._failures:
                warn(f"the state is not being kept, and the job goes on: {reason}")
            # Each try costs the job time, and the cause may pass or may not.
            self._rests = 2 ** min(self._failures, 16) - 1
            self._failures += 1
            return False
        return True

    def _settle(self) -> None:
        if self._copying.is_under_way and self._is_active():
            self._copying.settle()

    def _offer(self) -> None:
        step = self._job_step()
        while _native.is_due(step):
            self._rests -= 1
            if self._rests >= 0 or not self._guarded(self._copy, step):
                self._copying.abandon()
                _native.skip(step)
                return
            self._failures = 0
            # Where a turn is a step, the next begins here.
            if _native.parks() or (self.counts_turns and self._post.every):
                self._settle()
            if not _native.parks():
                return
            _native.park()

    def _take_things(self, walk: Any) -> dict[str, Any]:
        return {thing.name: thing.take(walk) for thing in self._things}

    def _copy(self, step: int) -> None:
        began = time.monotonic_ns()
        walk, training, loops = self._copying.new_walk(), self._training, self.open[1:]
        generators = self._generators.snapshot()
        if training:
            training.prepare_copy()
        kept = [thing.value for thing in self._things] + [loop.source.iterable for loop in loops]
        self._doubt(self.iterators.look([*kept, *self._generators.named.values()]))
        state = {
            "call": self._post.call,
            "rank": self._post.rank,
            "world_size": self._post.world_size,
            "step": self.step,
            "lineage": self._lineage,
            "command": self._command,
            "times": (earlier_saves.file_time(), self._entered_at),
            "things": self._take_things(walk),
            "training": training.take(walk) if training else None,
            "loops": walk.node([loop.mark(loop is loops[-1]) for loop in loops], "loops"),
            "generators": walk.node(pack(generators), "generators"),
            "generators_at_keep": walk.node(pack(self._at_keep), "generators_at_keep"),
            "doubts": self.doubts + (training.doubts() if training else []),
        }
        self._copying.begin(walk, step, began, state, self._facts)
