"""Finds iterators and generators of random numbers that nothing keeps. A restart begins them anew."""

from __future__ import annotations

import gc
import inspect
import io
import itertools
import pickle
import random
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, GeneratorType
from typing import Any

from .generators import is_generator, state_of
from .sources import Source, generators_of

_PASSING_ON = (enumerate, zip, map, filter, itertools.islice, itertools.chain, tuple)
_DEPTH = 3
_MOST_ITEMS = 64
_FIRST_LOOKS = 4
_REST_FOR_A_LOOK = 1000  # So that looking takes a thousandth of the job's time.
_SPENT = "spent"
_PROGRESS_BARS = ("tqdm", "rich")
_ITERATOR_METHODS = ("__init__", "__iter__", "__next__")


def _is_iterator(value: object) -> bool:
    return hasattr(type(value), "__next__") and not issubclass(type(value), io.IOBase)


def _draws(value: object) -> bool:
    return is_generator(value) and not isinstance(value, random.SystemRandom)


def _digest_of(generator: Any) -> int:
    state = state_of(generator)
    return hash(bytes(state.tolist()) if hasattr(state, "tolist") else pickle.dumps(state))


def _place_of(iterator: Any) -> object:
    """None where it cannot be told. This runs none of the script's code."""
    kind = type(iterator)
    if _draws(iterator):
        return _digest_of(iterator)
    if kind is GeneratorType:
        return {inspect.GEN_CREATED: 0, inspect.GEN_CLOSED: _SPENT}.get(inspect.getgeneratorstate(iterator))
    if kind is enumerate:
        return iterator.__reduce__()[1][1]
    if kind.__module__ == "builtins" and hasattr(kind, "__length_hint__"):
        return iterator.__length_hint__() or _SPENT
    return vars(iterator).get("_num_yielded") if kind.__module__ == "torch.utils.data.dataloader" else None


def _feeding(value: object, depth: int = 2 * _DEPTH) -> Iterator[Any]:
    """The iterators that give this its items, and itself if it is one."""
    if _is_iterator(value):
        yield value
    if type(value) in _PASSING_ON:
        parts = gc.get_referents(value)[:_MOST_ITEMS]
    elif type(value).__name__.startswith("tqdm"):
        parts = [vars(value).get("iterable")]
    else:
        return
    for part in parts if depth else ():
        yield from _feeding(part, depth - 1)


def _package_of(name: object) -> str:
    return str(name).partition(".")[0]


def _locals_of(frame: FrameType) -> dict[str, Any]:
    if sys.version_info >= (3, 13) or not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return dict(frame.f_locals)
    # Reading them changes the dict that locals() gave, and that dict would keep old tensors alive.
    if "locals" in frame.f_code.co_names:
        return {}
    cache = frame.f_locals
    variables = dict(cache)
    if sys.getrefcount(cache) <= 3:  # The frame's, this function's and the argument.
        cache.clear()
    return variables


class Iterators:
    def __init__(self, is_loop: Callable[[Any], bool]) -> None:
        self.packages: set[str] = set()  # Those whose code calls kept.loop, and the main script.
        self._is_loop = is_loop
        self._callers: set[object] = set()
        self._of_loaders: set[int] = set()  # The generators that a loop keeps with its position.
        self._at_first: dict[int, object] | None = None
        self._fed: dict[str, list[Callable[[], object]]] = {}  # The last pass of each loop, by its site.
        self._looks = self._next_look = 0

    def note_caller(self, frame: FrameType) -> None:
        self._callers.add(frame.f_code)
        self.packages |= {"__main__", _package_of(frame.f_globals.get("__name__"))}

    def wrapper_around(self, driver: FrameType | None) -> str | None:
        """Names a generator or an iterator that takes a loop's items in order to pass them on."""
        if driver is None or not self.packages or driver.f_code in self._callers:
            return None
        if _package_of(driver.f_globals.get("__name__")) in _PROGRESS_BARS:
            return None
        names = [frame.f_code.co_name for frame in (driver, driver.f_back) if frame is not None]
        passes_on = driver.f_code.co_flags & inspect.CO_GENERATOR or set(names) & set(_ITERATOR_METHODS)
        return names[0] if passes_on else None

    def note_pass(self, site: str, source: Source) -> list[str]:
        """Returns its doubts, as does look()."""
        if not self.packages:
            return []
        if self._at_first is None:
            self._at_first = {id(each): _place_of(each) for _, each in self._in_variables()}
        self._of_loaders.update(map(id, generators_of(source.origin()).values()))
        feeding = [each for each in _feeding(source.iterable) if type(each) not in _PASSING_ON]
        earlier = {id(each()) for fed in self._fed.values() for each in fed}
        self._fed[site] = list(map(_refer_to, feeding))
        is_shared = any(id(each) in earlier for each in feeding)
        return ["a loop takes up an iterator where an earlier loop left it, and that began anew"] * is_shared

    def look(self, kept: list[object]) -> list[str]:
        """`kept` are the things, and what the open loops are over."""
        began = time.monotonic_ns()
        if self._at_first is None or (self._looks >= _FIRST_LOOKS and began < self._next_look):
            return []
        known = {id(each) for value in kept for each in (value, *_feeding(value))} | self._of_loaders
        known |= {id(each()) for fed in self._fed.values() for each in fed}
        moved = [(name, each) for name, each in self._in_variables() if self._may_have_moved(each, known)]
        self._looks += 1
        self._next_look = began + _REST_FOR_A_LOOK * (time.monotonic_ns() - began)
        return [
            f"the generator in `{name}` began anew: give it to keep()"
            if _draws(each)
            else f"the iterator in `{name}` began anew: give it to kept.loop"
            for name, each in moved[:1]
        ]

    def _may_have_moved(self, iterator: Any, known: set[int]) -> bool:
        if id(iterator) in known or any(
            id(each) in known or self._is_loop(each) for each in _feeding(iterator)
        ):
            return False
        place = _place_of(iterator)
        assert self._at_first is not None
        # A generator that is made on the way is most likely seeded there.
        return place is None or place != self._at_first.get(
            id(iterator), place if _draws(iterator) else _SPENT
        )

    def _in_variables(self) -> Iterator[tuple[str, Any]]:
        variables: dict[tuple[str, int], Any] = {}
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if _package_of(frame.f_globals.get("__name__")) in self.packages:
                for scope in (dict(frame.f_globals), _locals_of(frame)):
                    variables.update({(name, id(value)): value for name, value in scope.items()})
            frame = frame.f_back
        for (name, _), value in variables.items():
            if not str(name).startswith("__"):
                yield from self._within(name, value, _DEPTH)

    def _within(self, name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if _is_iterator(value) or _draws(value):
            yield name, value
        elif depth > 1:
            if kind in (dict, list, tuple):
                parts = list(itertools.islice(value.values() if kind is dict else value, _MOST_ITEMS))
            elif kind is FunctionType and _package_of(value.__module__) in self.packages:
                parts = gc.get_referents(*value.__closure__ or ())
            elif _package_of(kind.__module__) in self.packages and kind.__dictoffset__:
                parts = list(object.__getattribute__(value, "__dict__").values())
            else:
                return
            for part in parts:
                yield from self._within(name, part, depth - 1)


def _refer_to(value: object) -> Callable[[], object]:
    """Weakly if it can, since a loader's iterator has workers."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value
