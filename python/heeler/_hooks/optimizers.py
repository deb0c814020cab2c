"""Follows each optimizer from its first step, or its loading, to its end. It never keeps one alive."""

from __future__ import annotations

import os
import time
import weakref

from . import _native, nonfinite
from .numbering import Count
from .patching import argument, observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOOKED_AT_EXIT = 8


class _Followed:
    def __init__(self, optimizer: Any) -> None:
        self.optimizer = weakref.ref(optimizer)
        self.count = Count(self.optimizer)
        self.watch = nonfinite.Watch()


_followed: dict[int, _Followed] = {}  # By id, since hashing an optimizer could run the script's code.
_coasting: Count | None = None


def install(module: Any) -> None:
    base, pedometer = module.Optimizer, _native.new_pedometer(_stepped, _exiting)

    def stepped(optimizer: object, args: object, kwargs: object) -> None:
        pedometer.stepped = optimizer

    def finalize(optimizer: object) -> None:
        getattr(super(base, optimizer), "__del__", int)()  # That of a class which is mixed in.

    # Registering it would use up a handle's number, and those are pickled with a module that has hooks.
    module._global_optimizer_post_hooks[-1] = stepped
    observe(base, "load_state_dict", after=_loaded)
    # One that is local to main() is gone by the time of the exit. Holding its parameters instead would keep
    # their memory, and torch refuses to swap a tensor that has a weak reference.
    base.__del__ = _native.Observer(finalize, _dropped, None, None, None)
    os.register_at_fork(after_in_child=_followed.clear)
    os.register_at_fork(after_in_child=nonfinite.forget_in_child)


def _follow(optimizer: Any) -> _Followed:
    if _coasting is not None:
        _coasting.advance(_native.stop_coasting())
    followed = _followed.get(id(optimizer))
    if followed is None or followed.optimizer() is not optimizer:
        followed = _followed[id(optimizer)] = _Followed(optimizer)
    return followed


def _stepped(optimizer: Any) -> None:
    global _coasting
    followed, now = _follow(optimizer), time.monotonic()
    count, watch = followed.count, followed.watch
    count.step(optimizer, now)
    if now >= watch.due:
        watch.attend(optimizer, now)
    number = count.steady_number()
    if number is not None:
        _coasting = count
        _native.coast(followed.optimizer, min(count.due, watch.due), number)


def _loaded(args: tuple[Any, ...], kwargs: dict[str, Any] | None, result: object) -> None:
    _follow(args[0]).count.load(argument(args, kwargs, 1, "state_dict"))


def _dropped(args: tuple[Any, ...], kwargs: object) -> None:
    followed = _followed.pop(id(args[0]), None)
    if followed is not None:
        followed.watch.close(args[0])


def _exiting() -> None:
    for followed in list(_followed.values())[-_LOOKED_AT_EXIT:]:
        optimizer = followed.optimizer()
        if optimizer is not None:
            followed.watch.close(optimizer)
    nonfinite.await_last_looks()
