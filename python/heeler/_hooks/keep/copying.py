"""Hands a walk's leaves to the copier, and sees that they stood still while it read them."""

from __future__ import annotations

import copy
import json
import os
from array import array
from operator import attrgetter
from typing import Any

from . import _native
from .image import Layout, Leaf
from .problems import warn
from .walk import Part, Walk

_version_of = attrgetter("_version")


class _Watch:
    """Sees writes to steady leaves. Samples show those through an alias, which has a version of its own."""

    def __init__(self, leaves: list[Leaf]) -> None:
        self._tensors = [tensor for leaf in leaves for tensor in leaf.watched]
        self._versions = list(map(_version_of, self._tensors))
        self._leaves = leaves
        self._sampled = [leaf for leaf in leaves if leaf.watched and not leaf.is_on_gpu]
        self._places = array("Q", [word for leaf in self._sampled for word in (leaf.address, leaf.size)])
        self._samples = self._sample()

    def _sample(self) -> array[int]:
        return array("Q", _native.sample(self._places.buffer_info()))

    def written(self) -> set[int]:
        """The ids of the tensors."""
        leaves = []
        if (versions := list(map(_version_of, self._tensors))) != self._versions:
            owners = (leaf for leaf in self._leaves for _ in leaf.watched)
            leaves += [leaf for leaf, then, now in zip(owners, self._versions, versions) if then != now]
        if (samples := self._sample()) != self._samples:
            leaves += [leaf for leaf, then, now in zip(self._sampled, self._samples, samples) if then != now]
        leaves += [leaf for leaf in self._sampled if not leaf.storage.resizable()]  # NumPy has seen it since.
        return {id(leaf.watched[0]) for leaf in leaves}


def _unsteady(leaf: Leaf) -> Leaf:
    leaf = copy.copy(leaf)
    leaf.manner, leaf.watched = leaf.manner._replace(is_steady=False), ()
    return leaf


def _leaves_of(walk: Walk) -> list[Leaf]:
    """One that has an alias is copied at once, since samples would miss a sparse write."""
    leaves = list(walk.leaves.values())
    steady = [leaf for leaf in leaves if leaf.watched]
    if not steady:
        return leaves
    from .tensors import with_aliases

    aliased = with_aliases(steady)
    return [_unsteady(leaf) if leaf in aliased else leaf for leaf in leaves]


class Copying:
    def __init__(self, writes_shared: bool, restless: set[int]) -> None:
        self._writes_shared, self._restless = writes_shared, restless
        self._parts: dict[str, Part] = {}
        self._layouts: dict[int, Layout] = {}
        self._staging: Any = None
        self._watch = _Watch([])
        self.is_under_way = False

    def new_walk(self) -> Walk:
        return Walk(self._parts, self._restless)

    def begin(self, walk: Walk, step: int, began: int, state: dict[str, Any], facts: str) -> None:
        self._parts.clear()  # The walk has them too, and their leaves would count as aliases.
        self._parts = walk.parts
        leaves = _leaves_of(walk)
        own = [leaf for leaf in leaves if not leaf.manner.is_shared]
        shared = [leaf for leaf in leaves if leaf.manner.is_shared]
        text = json.dumps({**state, "has_shared": bool(shared)}, separators=(",", ":"), check_circular=False)
        # Every rank watches the shared leaves, so that all of them learn the same.
        self._watch = _Watch(own + shared)
        shared = shared if self._writes_shared else []
        signposts = array("Q", self._bring_from_gpus([leaf for leaf in own + shared if leaf.is_on_gpu]))
        extents, stamp = array("Q"), f'"step":"{step}"'
        metadata = [stamp, f'"state":{json.dumps(text)}', facts, *(part.text for part in walk.parts.values())]
        own_header = self._lay_out(own, _native.OWN, metadata, extents)
        shared_header = self._lay_out(shared, _native.SHARED, [stamp], extents) if shared else b""
        self.is_under_way = True
        _native.begin(
            step,
            began,
            walk.is_finite,
            own_header,
            shared_header,
            extents.buffer_info(),
            signposts.buffer_info(),
            self._staging.ticket if signposts else 0,
            (walk, extents, signposts, self._staging),
        )

    def _lay_out(self, leaves: list[Leaf], piece: int, metadata: list[str], extents: array[int]) -> bytes:
        if piece not in self._layouts or not self._layouts[piece].fits(leaves):
            self._layouts[piece] = Layout(leaves, piece)
        extents += self._layouts[piece].extents(leaves)
        return self._layouts[piece].header(metadata)

    def _bring_from_gpus(self, leaves: list[Leaf]) -> list[int]:
        if leaves and self._staging is None:
            from .gpu import Staging

            self._staging = Staging()
        return self._staging.bring(leaves) if leaves else []

    def settle(self) -> None:
        """Wait for the copy, and answer for it. A tensor that spoiled it is copied at once from now on."""
        _native.await_copy()
        changed = self._watch.written()
        self._restless |= changed
        self._end(not changed)

    def abandon(self) -> None:
        self._end(False)

    def _end(self, stood_still: bool) -> None:
        self.is_under_way, self._watch = False, _Watch([])
        if number := _native.settle(stood_still):
            warn(f"a copy of the state failed: {os.strerror(number)}")
