"""Finds the flight recorder of each group's backends, in whichever form this PyTorch has it."""

from __future__ import annotations

import os
import sys

from . import _native, backward, dumps, landmarks, transfers
from .patching import observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SIZE_NAME, _OLD_SIZE_NAME = "TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"
_NCCL = _native.RECORDERS["nccl"]

misses_work = False  # Some group's operations are in no recorder that heeler reads.
frees_events = False  # NCCL's backend has no cache that keeps the events of its works alive.


class Reach:
    """What can be read of a recorder without the GIL: its entries, its groups' counters, its count of all."""

    def __init__(self, has_entries: bool, has_counters: bool, counts_issues: bool) -> None:
        self.has_entries, self.has_counters, self.counts_issues = has_entries, has_counters, counts_issues


# By "gloo" or "nccl": the backend whose recorder was tried, and how that went.
_tried: dict[str, tuple[str, Reach | None]] = {}
_backends_made = dict.fromkeys(_native.RECORDERS, 0)
_hooks_made = 0
_own_hooks: dict[Any, Any] = {}
_shares_recorder = False
_counting_calls = False
_release: tuple[int, ...] = ()


def _bindings() -> Any:
    return sys.modules["torch"]._C._distributed_c10d


def release() -> tuple[int, ...]:
    global _release
    if not _release:
        parts = str(sys.modules["torch"].__version__).split(".")[:2]
        _release = tuple([int(part) for part in parts if part.isdecimal()])
    return _release


def _switch(*names: str, default: bool = False) -> bool:
    value = next(filter(None, map(os.environ.get, names)), None)
    return default if value is None else value.lower() in ("1", "y", "yes", "t", "true")


def _size() -> str:
    """A host runs hundreds of collectives ahead of its GPU. Without one, fewer are quicker to read."""
    usual = "2000" if hasattr(_bindings(), "ProcessGroupNCCL") else "256"
    return os.environ.get(_SIZE_NAME) or os.environ.get(_OLD_SIZE_NAME) or usual


def choose_size() -> None:
    """A recorder reads its size as its first group is made. Before gloo had one, it went by an old name."""
    os.putenv(_SIZE_NAME if hasattr(_bindings(), "_dump_fr_trace") else _OLD_SIZE_NAME, _size())


def _name_of(group: Any, device: Any) -> str:
    try:
        return str(group._get_backend(device).name())
    except RuntimeError:
        return "nameless"


def adopt(c10d: Any, group: Any) -> dict[str, object]:
    """What the page needs to know to find a new group's collectives."""
    global _hooks_made, misses_work
    names = {_name_of(group, device) for device in getattr(group, "_device_types", ())}
    has_hook = group in getattr(c10d._world, "pg_flight_recorder_hooks", ())
    ids: dict[str, int] = {}
    numbered, counted, hooked_backends = True, 0, 0
    for name in sorted(names):
        kind = "nccl" if name.startswith("nccl") else name
        if kind not in _native.RECORDERS:
            continue
        hooked = has_hook and name not in getattr(c10d, "_FR_SELF_RECORDING_BACKENDS", ())
        hooked_backends += hooked
        if kind not in _tried:
            _tried[kind] = name, connect(kind, name, hooked)
        # A recorder knows a group by how many of its kind the process made before.
        number = _hooks_made if hooked else _backends_made[kind]
        _backends_made[kind] += 1
        reach = _tried[kind][1] if _tried[kind][0] == name else None
        if reach is None:
            continue
        ids[kind] = number
        if not hooked and name != kind:
            _attach_hook(c10d, group)
        knows_ends = hooked or name == "gloo" or (name == "nccl" and allow_for_waiting_mode())
        numbered &= reach.has_counters and knows_ends
        counted += (reach.has_counters and knows_ends) or reach.counts_issues
    _hooks_made += has_hook
    # Ranks may then issue the two backends' collectives in different orders, and get different numbers.
    one_numbering = hooked_backends > 1
    misses_work |= one_numbering or len(ids) < max(len(names), 1)
    if counted < max(len(names), 1):
        _count_calls(c10d, any(name != "gloo" for name in names))
    skewed = not numbered or one_numbering or _shares_recorder
    return {"ids": ids, "skewed": skewed, "one_numbering": one_numbering or None}


def connect(kind: str, name: str, hooked: bool) -> Reach | None:
    """None where the backend has no recorder that can be read."""
    torch, is_old_nccl = sys.modules["torch"], name == "nccl" and not hooked
    size = int(_size()) if _size().isdecimal() else 0
    if size == 0 or not (hooked or name == kind or hasattr(_bindings(), "FlightRecorderHook")):
        return None
    stem = "dump_nccl_trace" if is_old_nccl else "dump_fr_trace"
    dump = dumps.Dump(_native.RECORDERS[kind], _bindings(), stem, (name,) if hooked else ())
    if not dump.exists() or not _native.learn_recorder(dump.which, is_old_nccl, dump.rehearse):
        return None
    if _native.offer_sites(dump.which, dump.sites):
        backward.install()
    is_known, is_unlocked = (2, 5) <= release() < (2, 15) and not hooked, (2, 5) <= release() < (2, 13)
    counts_issues, has_table = _native.find_tables(dump.which, size, is_known, is_unlocked)
    library = "cpu" if not is_old_nccl else "hip" if torch.version.hip else "cuda"
    is_native = _native.connect_recorder(
        dump.which, f"libtorch_{library}.so", f"{stem}_json", name if hooked else "gloo", hooked, dump.entries
    )
    return Reach(is_native, has_table or (is_native and not is_unlocked), counts_issues)


def loses_numbers(ids: dict[str, int]) -> bool:
    """Whether transfers in a group use up the numbers of its collectives, which then differ between ranks."""
    global misses_work
    loses = "nccl" in ids and release() < (2, 6)
    misses_work |= loses
    return loses


def _attach_hook(c10d: Any, group: Any) -> None:
    """PyTorch 2.14 leaves the new backend's recorder off. It marks an entry done as it is issued."""
    global _shares_recorder
    if not _shares_recorder:
        _shares_recorder = True
        observe(c10d.ProcessGroup, "shutdown", before=_detach_hook, only_type=c10d.ProcessGroup)
        observe(c10d.ProcessGroup, "abort", before=_detach_hook, only_type=c10d.ProcessGroup)
    _native.distrust_ends(_NCCL)
    _own_hooks[group] = _bindings().FlightRecorderHook.attach(group)


def _detach_hook(args: tuple[Any, ...], kwargs: object) -> None:
    if args[0] in _own_hooks:
        _own_hooks.pop(args[0]).remove()


def allow_for_waiting_mode() -> bool:
    """Under a blocking wait there is no watchdog to retire entries or move the counters. Says if there is."""
    global frees_events
    frees_events |= release() < (2, 6) or not _switch("TORCH_NCCL_CUDA_EVENT_CACHE", default=True)
    if release() < (2, 6) or not _switch("TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT"):
        return True
    _native.distrust_ends(_NCCL)
    expect_dropped_work()
    return False


def expect_dropped_work(*ignored: object) -> None:
    """An entry that is never retired points to its work's events. Once freed, they could crash a dump."""
    if frees_events:
        _native.withhold_entries(_NCCL)


def _count_calls(c10d: Any, on_device: bool) -> None:
    """With no recorder, a wait that ends is the sign of progress. On a device, many calls have no wait."""
    global _counting_calls
    transfers.count_all_waits(c10d.Work)
    if on_device and not _counting_calls:
        _counting_calls = True
        for name in landmarks.COLLECTIVES:
            if hasattr(c10d.ProcessGroup, name):
                observe(c10d.ProcessGroup, name, after=_native.count_collective, only_type=c10d.ProcessGroup)
