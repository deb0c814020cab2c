"""Follows the GPU that a script chooses, and its CUDA graphs, without asking CUDA anything."""

from __future__ import annotations

import os
import time

from . import _native, recorders
from .patching import observe, on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CAPTURES_KEPT = 64

# When each was made, by the wall clock that the flight recorder reads.
captures: list[dict[str, int]] = []
replayed = False  # A replay runs steps and collectives that no other hook, and no recorder, sees.
_index: int | None = None


def gpu() -> str | None:
    """Its number or UUID on the host, as CUDA_VISIBLE_DEVICES has them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(",", " ").split()
    if len(visible) == 1:
        return visible[0]
    if _index is None:
        return None
    return visible[_index] if _index < len(visible) else str(_index)


def is_capturing() -> bool:
    return bool(captures) and "to" not in captures[-1]


def choose(index: object) -> bool:
    """Says whether that is news."""
    global _index
    if type(index) is not int or index < 0 or index == _index:
        return False
    _index = index
    return True


def install(publish: Callable[[], None]) -> None:
    def beginning(*ignored: object) -> None:
        recorders.expect_dropped_work()
        if len(captures) == _CAPTURES_KEPT:
            captures[0]["from"] = captures.pop(0)["from"]
        captures.append({"from": time.time_ns()})
        publish()

    def ended(*ignored: object) -> None:
        if captures:
            captures[-1].setdefault("to", time.time_ns())
            publish()

    def first_replay(*ignored: object) -> None:
        global replayed
        if not replayed:
            replayed = True
            publish()

    def chosen(args: tuple[object, ...], kwargs: object, result: object) -> None:
        if choose(args[0]):
            publish()

    def watch_choices(torch: Any) -> None:
        for name in ("_cuda_setDevice", "_accelerator_setDeviceIndex"):
            if hasattr(getattr(torch, "_C", None), name):
                observe(torch._C, name, after=chosen)

    def watch_graphs(graphs: Any) -> None:
        observe(graphs.CUDAGraph, "capture_begin", before=beginning, failed=ended)
        observe(graphs.CUDAGraph, "capture_end", after=ended, failed=ended)
        observe(graphs.CUDAGraph, "replay", before=first_replay, after=_native.count_collective)

    on_import("torch", watch_choices)
    on_import("torch.cuda.graphs", watch_graphs)
