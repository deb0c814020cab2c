"""The worker's side of a job that `spawn` or `fork` started."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Worker:
    rank: int
    local_rank: int
    world_size: int
    seed: int
    gpu: int | None
    is_worker: Literal[True] = True

    @property
    def device(self) -> Any:
        """A torch.device, or its name where torch is not installed."""
        name = "cpu" if self.gpu is None else f"cuda:{self.gpu}"
        try:
            import torch
        except ImportError:
            return name
        return torch.device(name)


def set_up(gpus: int, backend: str | None) -> Worker:
    rank, local_rank, world_size, seed = (
        int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "HEELER_SEED")
    )
    worker = Worker(rank, local_rank, world_size, seed, local_rank % gpus if gpus else None)
    if worker.gpu is not None and not isinstance(worker.device, str):
        cuda = sys.modules["torch"].cuda
        if cuda.is_available():
            cuda.set_device(worker.gpu)
    if backend is not None:
        import torch.distributed

        torch.distributed.init_process_group(backend)
    return worker


def leave_process_group() -> None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()
