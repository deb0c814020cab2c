"""heeler.keep()."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from ..interruptions import is_the_scripts
from . import _native
from .belongings import Belongings
from .keeper import Keeper, Post, refusing
from .loops import Loops, site_of
from .problems import warn
from .saved import Saved
from .sources import Source

T = TypeVar("T")

_keeper: Keeper | None = None


class Kept:
    """What keep() returns."""

    def __init__(self, loops: Loops, resumed: bool) -> None:
        self._loops = loops
        self.resumed = resumed
        """Whether this attempt starts from kept state."""

    @property
    def step(self) -> int:
        """The optimizer steps of all attempts. With no optimizer, the turns of the innermost loops."""
        return self._loops.step

    def loop(self, iterable: Iterable[T]) -> Iterator[T]:
        """Yield the items, and after a restart go on from the one that was in flight."""
        caller = sys._getframe(1)
        self._loops.iterators.note_caller(caller)
        return self._loops.run(Source(iterable), site_of(caller))


def keep(*things: Any) -> Kept:
    """Keep these things outside the process, and restore them in place if an earlier attempt kept them.

    Each has state_dict and load_state_dict, or is a tensor, a generator of random numbers, or a dict or list
    of plain values and tensors. Outside heeler nothing is kept.
    """
    belongings = Belongings(things)
    post, saved = enlist()
    return Kept(start(belongings, post, saved) if post else Loops(belongings), saved is not None)


def is_keeping() -> bool:
    return _keeper is not None


def enlist() -> tuple[Post | None, Saved | None]:
    """Return no post where this call keeps nothing."""
    global _keeper
    if _keeper is not None:
        if not (_keeper.step or _keeper.is_closed):
            warn("keep() was called again, and only the things of its latest call are kept")
        _keeper.close()
        _keeper = None
    try:
        answer = _native.enlist()
    except OSError as error:
        if is_the_scripts(error):
            raise
        is_taken = error.errno == errno.EBUSY
        warn(f"nothing is kept: {'another process of this rank has called keep()' if is_taken else error}")
        return None, None
    if answer is None:
        return None, None
    post, pieces = Post(*answer), _native.pieces_to_restore()
    if pieces is None:
        return post, None
    with refusing():
        saved = Saved(*pieces)
        is_for_later = saved.state["call"] > post.call
    if is_for_later:
        warn(
            f"the kept state is of call {saved.state['call']} of keep(), so what comes before that runs again"
        )
        return None, None
    return post, saved


def start(belongings: Belongings, post: Post, saved: Saved | None, step: int = 0) -> Keeper:
    global _keeper
    _keeper = Keeper(belongings, post, saved, step)
    return _keeper


def finish(keeper: Keeper) -> None:
    """Let go of its things, whose memory the script may need for what it does next."""
    global _keeper
    keeper.close()
    if _keeper is keeper:
        _keeper = None
