"""Counts optimizer steps and data-loader batches, in every process of the rank."""

from __future__ import annotations

import sys

from . import _native
from .patching import observe, on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    on_import("torch.optim.optimizer", _watch_optimizers)
    on_import("torch.utils.data.dataloader", _watch_loaders)


def _watch_optimizers(optimizer: Any) -> None:
    torch = sys.modules["torch"]

    def stepped(optimizer: object, args: object, kwargs: object) -> None:
        if not torch.compiler.is_compiling():
            _native.count_step()

    optimizer.register_optimizer_step_post_hook(stepped)


def _watch_loaders(dataloader: Any) -> None:
    observe(dataloader._BaseDataLoaderIter, "__next__", after=_native.count_batch)
