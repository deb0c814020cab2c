"""Reads the script's tensors unseen by its modes, and from a GPU without making either side wait."""

from __future__ import annotations

import sys

from . import _native, devices

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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
    """It is never freed: that is a call of CUDA's, which aborts a forked child, or after a GPU's error."""
    with torch().inference_mode(False):
        memory = torch().empty(length, dtype=dtype, device="cpu", pin_memory=True)
    _native.keep_for_ever(memory)
    return memory


def fetch(copies: list[tuple[Any, Any]]) -> list[Any]:
    """Queue a copy for each (target, source), and return events that tell their end.

    On the script's own stream, a source is read before its memory can be put to another use.
    """
    for target, source in copies:
        target.copy_(source, non_blocking=True)
    return [
        torch().cuda.current_stream(each).record_event() for each in {source.device for _, source in copies}
    ]
