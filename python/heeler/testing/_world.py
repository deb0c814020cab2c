"""A rank's view of its test, and the folder through which the ranks follow each other.

None of this uses the backend: a test may have broken that, and its collectives keep their numbers.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heeler._worker import Worker


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    seed: int
    _worker: Worker
    _folder: Path

    def __repr__(self) -> str:
        return f"World(rank={self.rank}, size={self.size})"

    @property
    def name(self) -> str:
        return worker_name(self.rank)

    @property
    def device(self) -> Any:
        return self._worker.device


_current: World | None = None


def worker_name(rank: int) -> str:
    """A rank's name in RPC."""
    return f"worker{rank}"


def current_world() -> World:
    """The World of this rank, for helpers and for functions that RPC calls."""
    if _current is None:
        raise RuntimeError("this process is not a rank of a @heeler.testing.distributed test")
    return _current


def enter(worker: Worker, folder: Path) -> World:
    global _current
    _current = World(worker.rank, worker.world_size, worker.seed, worker, folder)
    write_note(_current, "pid", b"%d" % os.getpid())
    return _current


def note_path(folder: Path, topic: str, rank: int) -> Path:
    return folder / f"{topic}{rank}"


def write_note(world: World, topic: str, content: bytes = b"") -> None:
    draft = note_path(world._folder, "draft", world.rank)
    draft.write_bytes(content)
    draft.rename(note_path(world._folder, topic, world.rank))


def has_gone(world: World, rank: int) -> bool:
    note = note_path(world._folder, "pid", rank)
    return note.exists() and not os.path.exists(f"/proc/{note.read_text()}")


def pauses() -> Iterator[None]:
    """Sleep between one look and the next, briefly at first."""
    pause = 0.001
    while True:
        yield
        time.sleep(pause)
        pause = min(pause * 1.2, 0.05)


def meet(world: World, topic: str) -> None:
    """Wait until every rank has come here, or has gone."""
    write_note(world, topic)
    for rank in range(world.size):
        for _ in pauses():
            if note_path(world._folder, topic, rank).exists() or has_gone(world, rank):
                break
