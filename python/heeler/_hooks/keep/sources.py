"""What a loop takes its items from, and how to come back to a place in it."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakSet

from . import _native
from .generators import is_generator, set_state, state_of

_PARTS = ("iterable", "base_dataloader", "batch_sampler", "sampler", "_index_sampler")
_GENERATORS = ("generator", "synchronized_generator")
# These hand on each batch of the loader inside them, and fetch at most one ahead.
_WRAPPERS = {"DataLoaderShard": "base_dataloader", "tqdm": "iterable", "tqdm_asyncio": "iterable"}
_AHEAD = 2
_END = object()

_used_workers: WeakSet[Any] = WeakSet()


def _fields(value: object) -> dict[str, Any]:
    """Unlike getattr, this runs none of the script's code."""
    return getattr(value, "__dict__", {})


def _without_numbers(items: Any) -> Any:
    """What an enumerate counts, and its next number."""
    return items.__reduce__()[1] if type(items) is enumerate else (items, 0)


def _inside(iterable: Any) -> Any:
    """Looks through enumerate, and through an __iter__ that is a generator and has yet to start."""
    iterable, _ = _without_numbers(iterable)
    if inspect.isgenerator(iterable) and inspect.getgeneratorstate(iterable) == inspect.GEN_CREATED:
        return inspect.getgeneratorlocals(iterable).get("self", iterable)
    return iterable


def parts_of(value: Any, path: str = "loader", depth: int = 4) -> Iterator[tuple[str, Any]]:
    yield path, value
    for name in _PARTS if depth else ():
        if _fields(value).get(name) is not None:
            yield from parts_of(_fields(value)[name], f"{path}.{name}", depth - 1)


def generators_of(value: Any) -> dict[str, Any]:
    fields = (
        (f"{path}.{name}", _fields(part).get(name)) for path, part in parts_of(value) for name in _GENERATORS
    )
    return {path: field for path, field in fields if is_generator(field)}


def can_hurry(items: Any) -> bool:
    """Only the sampler decides what such an iterator gives next. Workers have generators of their own."""
    return type(items).__name__ == "_SingleProcessDataLoaderIter" and items._dataset_kind == 0


def hurry(items: Any, count: int) -> None:
    deque(itertools.islice(items._sampler_iter, count), maxlen=0)
    items._num_yielded += count


class Source:
    def __init__(self, iterable: Any) -> None:
        self.iterable = iterable
        self.doubts: list[str] = []
        self.stride = 1  # The items of one step, if they are known.

    def items(self) -> Iterator[Any]:
        items: Iterator[Any] = iter(self.iterable)
        return items

    def origin(self) -> Any:
        """The loader, or its iterator if the script has made one already."""
        return _inside(self.iterable)

    @functools.cached_property
    def length(self) -> int | None:
        """A sampler may go through all its data to tell."""
        try:
            return len(self.origin())
        except (TypeError, OverflowError, NotImplementedError):
            return None

    def place_for(self, taken: int, length: int | None) -> int:
        """The place that is as far through this source as `taken` was through one of that length."""
        own = self.length
        return (
            taken * own // length // self.stride * self.stride if own and length and own != length else taken
        )

    def first(self) -> int | None:
        origin = self.origin()
        return origin.start if type(origin) is range else None

    def place_after(self, taken: int, start: dict[str, Any], is_resized: bool) -> int:
        """Where a pass that began as `start` says goes on. A script may begin its range at the kept step."""
        origin, first = self.origin(), start.get("first")
        if type(origin) is range and first not in (None, origin.start):
            place, rest = divmod(first + taken * origin.step - origin.start, origin.step)
            if place < 0 or rest:
                self.doubts.append("a loop's range no longer has the item that was next")
            return int(max(place, 0))
        if not is_resized and type(origin) is not range and self.length != start["length"]:
            self.doubts.append("a loop has another length than before")
        return self.place_for(taken, start["length"] if is_resized else None)

    def describe_start(self) -> dict[str, Any]:
        """What decides the order of this pass, besides the generators that are kept anyway."""
        origin = self.origin()
        start = {
            "length": self.length,
            "generators": {path: state_of(each) for path, each in generators_of(origin).items()},
            "passes": _fields(origin).get("iteration") if "base_dataloader" in _fields(origin) else None,
            "has_used_workers": False,
            "first": self.first(),
        }
        for _, part in parts_of(origin):
            if _fields(part).get("persistent_workers") and part._iterator is not None:
                start["has_used_workers"] = True
            elif _fields(part).get("_persistent_workers"):
                start["has_used_workers"] = part in _used_workers
                _used_workers.add(part)
        return start

    def own_state(self) -> Any:
        """The position of a loader that can tell it, such as torchdata's StatefulDataLoader."""
        return self.iterable.state_dict() if self._is_stateful() else None

    def _is_stateful(self) -> bool:
        has_methods = all(hasattr(type(self.iterable), name) for name in ("state_dict", "load_state_dict"))
        return has_methods and bool(_fields(self.iterable).get("use_stateful_dataloader", True))

    def prepare(self, start: dict[str, Any]) -> None:
        """Put the loader as it was when the pass began."""
        origin = self.origin()
        parts = [part for _, part in parts_of(origin)]
        if start["has_used_workers"]:
            self.doubts.append("the loader's persistent workers began anew, with new generators")
            # Only a loader's first pass draws a seed for its workers.
            for part in parts:
                if _fields(part).get("persistent_workers") and part._iterator is None:
                    iter(part)
        if any(_fields(part).get("in_order", _fields(part).get("_in_order")) is False for part in parts):
            self.doubts.append("the loader has in_order=False")
        if start["passes"] is not None:
            origin.iteration = start["passes"]
        has_drawn = any(_fields(part).get("_num_workers") for part in parts)
        for path, generator in generators_of(origin).items():
            state = start["generators"].get(path)
            if state is None:
                continue
            if has_drawn and not state.equal(state_of(generator)):
                self.doubts.append(
                    "the loader had shuffled before its generator was restored: give that to keep()"
                )
            set_state(generator, state)

    def seek(self, count: int, state: Any, rewind: Callable[[], None]) -> Iterator[Any]:
        """Return the items after the first `count`.

        A loader may fetch ahead, with the generators as they were at its last turn. `rewind` puts them so.
        """
        if state is not None and self._is_stateful():
            self.iterable.load_state_dict(state)
            return self.items()
        items = self.items()
        inner, number = _without_numbers(items)
        if can_hurry(inner):
            hurry(inner, count)
        else:
            with self._hurrying(max(count - _AHEAD, 0)) as hurried:
                self._replay(inner, count - hurried, rewind)
        return items if inner is items else enumerate(inner, number + count)

    @contextlib.contextmanager
    def _hurrying(self, count: int) -> Iterator[int]:
        """Has a loader inside a wrapper pass over `count` batches as it starts, if it can."""
        origin = self.origin()
        loader: Any = _fields(origin).get(_WRAPPERS.get(type(origin).__name__, ""))
        is_plain = (
            type(loader).__name__ == "DataLoader" and not loader.num_workers and not loader._dataset_kind
        )
        if not is_plain or _fields(origin).get("skip_batches"):
            yield 0
            return

        def start() -> Any:
            items = type(loader)._get_iterator(loader)
            hurry(items, count)
            return items

        loader._get_iterator = start
        try:
            yield count
        finally:
            del loader._get_iterator

    def _replay(self, items: Iterator[Any], count: int, rewind: Callable[[], None]) -> None:
        for left in range(count, 0, -1):
            if left == 1:
                rewind()
            if next(items, _END) is _END:
                self.doubts.append("a loop has fewer items than were taken from it before")
                return
            _native.count_progress()
