"""Whether this torch and this machine can run a test."""

from __future__ import annotations

import importlib
import importlib.util
import sys

from heeler import _command
from heeler.testing._settings import Settings


def find_lack(settings: Settings) -> str | None:
    """The reason to skip, if any. It imports torch, so that the ranks are forked with it."""
    if not settings.needs_torch:
        return None
    if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
        return "torch is not installed"
    distributed = importlib.import_module("torch.distributed")
    if not distributed.is_available():
        return "this build of torch has no distributed support"
    if settings.rpc and not importlib.import_module("torch.distributed.rpc").is_available():
        return "this build of torch has no RPC"
    pairs = settings.backend.lower().split(",") if settings.backend else []  # As in "cpu:gloo,cuda:nccl".
    backends = [pair.rpartition(":")[2] for pair in pairs]
    for backend in backends:
        # A name that torch does not know is a mistake, which init_process_group will report.
        if not getattr(distributed, f"is_{backend}_available", lambda: True)():
            return f"this build of torch has no {backend} backend"
    if "nccl" in backends and (gpus := _command.count_gpus()) < settings.world_size:
        return f"nccl needs a GPU for each of {settings.world_size} ranks, and there are {gpus}"
    return None
