"""A piece as bytes: a safetensors image, whose metadata has the structure of the state."""

from __future__ import annotations

import json
import math
import os
from array import array
from operator import attrgetter
from typing import Any, NamedTuple

from . import _native
from .problems import CannotKeepError, RefusedError

FORMAT = "heeler"
VERSION = "1"
PART = "part:"  # Begins the key of a node that has an entry of its own in the metadata.
WIDTHS = {
    **dict.fromkeys(("F64", "I64", "U64"), 8),
    **dict.fromkeys(("F32", "I32", "U32"), 4),
    **dict.fromkeys(("F16", "BF16", "I16", "U16"), 2),
    **dict.fromkeys(("F8_E5M2", "F8_E4M3", "I8", "U8", "BOOL"), 1),
}
_LONGEST_HEADER = 100_000_000  # The safetensors library reads no more.
_ALIGNMENT = 64
_STRETCH = 1 << 24
_EXTENT_WORDS = 6
_mark_of = attrgetter("entry", "manner", "is_on_gpu", "is_shard")


class Manner(NamedTuple):
    """How a tensor is kept."""

    is_weight: bool = False  # It must be finite.
    is_replica: bool = False  # The ranks mean to have it alike.
    is_shared: bool = False  # They do have it alike, so one of them copies it.
    is_steady: bool = False  # It stands still until the next optimizer step.


class Leaf:
    """A tensor of the image, and the memory that it is copied from, which lasts as long as `owner`."""

    def __init__(
        self, name: str, dtype: str, shape: tuple[int, ...], address: int, owner: Any, manner: Manner
    ) -> None:
        self.name, self.address, self.owner, self.manner = name, address, owner, manner
        self.width = WIDTHS[dtype]
        self.size = self.width * math.prod(shape)
        self.floats = _native.FLOATS.get(dtype, 0) if manner.is_weight else 0
        self.entry = f'{json.dumps(name)}:{{"dtype":"{dtype}","shape":{list(shape)},"data_offsets":'
        self.is_on_gpu = self.is_shard = False
        self.is_live = False  # Its memory is the tensor's own, and no copy.
        self.watched: tuple[Any, ...] = ()  # The tensors whose versions would show a write to a steady leaf.
        self.storage: Any = None  # That of a steady leaf.
        self.users: tuple[int, ...] = ()  # The tensors that are known to share it, by torch's addresses.


class Layout:
    """Where the leaves of one piece go. It serves for as long as `fits` says so."""

    def __init__(self, leaves: list[Leaf], piece: int) -> None:
        self._marks = list(map(_mark_of, leaves))
        # The format allows no gaps, so only this order aligns every tensor.
        self._order = sorted(range(len(leaves)), key=lambda index: -leaves[index].width)
        self._extents = array("Q")
        entries, offset = [], 0
        for leaf in (leaves[index] for index in self._order):
            entries.append(f",{leaf.entry}[{offset},{offset + leaf.size}]}}")
            stands_still = leaf.manner.is_steady or leaf.is_on_gpu
            self._extents.extend((0, leaf.size, piece, offset, leaf.floats, stands_still))
            offset += leaf.size
        # What a job with another number of ranks must know.
        roles = {
            "shard": next((leaf.name for leaf in leaves if leaf.is_shard), None),
            "weights": [leaf.name for leaf in leaves if leaf.manner.is_weight],
            "replicas": [leaf.name for leaf in leaves if leaf.manner.is_replica],
        }
        known = {"format": FORMAT, "version": VERSION, "roles": json.dumps(roles)}
        self._tail = f"{json.dumps(known)[1:]}{''.join(entries)}}}"

    def fits(self, leaves: list[Leaf]) -> bool:
        return list(map(_mark_of, leaves)) == self._marks

    def extents(self, leaves: list[Leaf]) -> array[int]:
        """An Extent of copier.h for each leaf."""
        self._extents[::_EXTENT_WORDS] = array("Q", [leaves[index].address for index in self._order])
        return self._extents

    def header(self, metadata: list[str]) -> bytes:
        """Takes entries of the metadata, each as JSON."""
        header = ",".join(['{"__metadata__":{' + metadata[0], *metadata[1:], self._tail]).encode()
        if len(header) > _LONGEST_HEADER - _ALIGNMENT:
            raise CannotKeepError("the state", "over 100 MB of plain values; put them in tensors")
        header += b" " * (-(len(header) + 8) % _ALIGNMENT)
        return len(header).to_bytes(8, "little") + header


class Entry(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    offset: int
    size: int


class Piece:
    """An image to restore from. Nothing in it is trusted."""

    def __init__(self, agents_fd: int) -> None:
        self._fd = -1
        self._fd = _native.open_piece(agents_fd)
        room = os.fstat(self._fd).st_size
        length = int.from_bytes(os.pread(self._fd, 8, 0), "little")
        if not 2 <= length <= min(room - 8, _LONGEST_HEADER):
            raise RefusedError("it is damaged: its header does not fit in it")
        header = json.loads(os.pread(self._fd, length, 8))
        self.metadata: dict[str, str] = header.pop("__metadata__", {})
        if self.metadata.get("format") != FORMAT:
            raise RefusedError("heeler did not write it")
        if self.metadata.get("version") != VERSION:
            raise RefusedError(f"its format is version {self.metadata.get('version')}, and not {VERSION}")
        self.entries = {name: _check(name, entry, 8 + length, room) for name, entry in header.items()}

    def __del__(self, close: Any = os.close) -> None:
        if self._fd >= 0:
            close(self._fd)

    def read_into(self, name: str, address: int, size: int) -> None:
        entry = self.entries[name]
        if size != entry.size:
            raise RefusedError(f"it is damaged: {name} has {entry.size} bytes, and not {size}")
        _native.read_into(self._fd, entry.offset, address, size)

    def read(self, name: str) -> array[int]:
        data = array("B", [0]) * self.entries[name].size
        self.read_into(name, *data.buffer_info())
        return data

    def agrees_with(self, other: Piece, name: str) -> bool:
        mine, theirs = self.entries[name], other.entries.get(name)
        if theirs is None or mine._replace(offset=0) != theirs._replace(offset=0):
            return False
        parts = ((done, min(mine.size - done, _STRETCH)) for done in range(0, mine.size, _STRETCH))
        return all(
            os.pread(self._fd, size, mine.offset + done) == os.pread(other._fd, size, theirs.offset + done)
            for done, size in parts
        )


def _check(name: str, entry: Any, start: int, room: int) -> Entry:
    dtype, shape, (begin, end) = entry["dtype"], tuple(entry["shape"]), entry["data_offsets"]
    if (
        dtype not in WIDTHS
        or not all(type(number) is int and number >= 0 for number in (*shape, begin, end))
        or end - begin != WIDTHS[dtype] * math.prod(shape)
        or start + end > room
    ):
        raise RefusedError(f"it is damaged: {name} does not fit in it")
    return Entry(dtype, shape, start + begin, end - begin)
