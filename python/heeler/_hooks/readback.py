"""Reads the script's tensors unseen by its modes, and from a GPU without making either side wait."""

from __future__ import annotations

import sys

from . import devices

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_streams: dict[Any, Any] = {}


def torch() -> Any:
    return sys.modules["torch"]


def is_traced() -> bool:
    """Whether a mode would record, or fake, whatever is done to a tensor now."""
    return bool(torch()._C._len_torch_dispatch_stack())


def plain(tensor: Any) -> Any:
    """This rank's own part of it, or None unless that is ordinary memory of the host or of a GPU."""
    local, base = getattr(tensor, "_local_tensor", tensor), torch().Tensor
    is_usual = isinstance(local, base) and type(local).__torch_dispatch__ is base.__torch_dispatch__
    if not is_usual or not (local.is_cpu or local.is_cuda) or local.layout is not torch().strided:
        return None
    return None if local.is_nested else local


def may_call_cuda() -> bool:
    """During the capture of a graph, even a query from another thread would spoil it."""
    return not (devices.is_capturing() or torch().cuda.is_current_stream_capturing())


def pinned(length: int, dtype: Any) -> Any:
    return torch().empty(length, dtype=dtype, device="cpu", pin_memory=True)


def fetch(copies: list[tuple[Any, Any]]) -> list[Any]:
    """Start to copy each (target, source), after the work that is queued. Return events that tell the end.

    The copies have a stream of their own, so the script's work is never queued behind them.
    """
    cuda, events = torch().cuda, []
    for device in {source.device for _, source in copies}:
        with cuda.device(device):
            if device not in _streams:
                _streams[device] = cuda.Stream()
            stream = _streams[device]
            stream.wait_stream(cuda.current_stream())
            with cuda.stream(stream):
                for target, source in copies:
                    if source.device == device:
                        source.record_stream(stream)
                        target.copy_(source, non_blocking=True)
            events.append(stream.record_event())
    return events
