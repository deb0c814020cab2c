"""Counts optimizer steps and data-loader batches, in every process of the rank."""

from __future__ import annotations

from . import _native, trainers
from .patching import observe, on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    on_import("torch.optim.optimizer", _watch_optimizers)
    on_import("torch.utils.data.dataloader", _watch_loaders)
    trainers.install()


def _watch_optimizers(optimizer: Any) -> None:
    from . import optimizers

    optimizers.install(optimizer)


def _watch_loaders(dataloader: Any) -> None:
    observe(
        dataloader._BaseDataLoaderIter, "__next__", after=_native.count_batch, failed=_native.pass_exhausted
    )
