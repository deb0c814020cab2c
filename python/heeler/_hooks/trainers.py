"""Takes the step's number from the frameworks that keep one, as they load it and after each step."""

from __future__ import annotations

import _weakref

from . import _native
from .patching import argument, observe, on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_first_engine: Any = None


def install() -> None:
    on_import("transformers.trainer_callback", _watch_transformers)
    on_import("deepspeed.runtime.engine", _watch_deepspeed)
    for package in ("lightning.pytorch", "pytorch_lightning"):
        on_import(f"{package}.trainer.trainer", _watch_lightning)


def _observe_known(owner: object, name: str, **callbacks: Any) -> None:
    """A version that lacks the method leaves the numbering to the optimizer."""
    if hasattr(owner, name):
        observe(owner, name, **callbacks)


def _tell(numberer: int, owner: object, name: str) -> None:
    number = getattr(owner, name, None)
    if type(number) is int:
        _native.number_step(numberer, number)


def _finished(*ignored: object) -> None:
    _native.stop_numbering(_native.NUMBERER_TRAINER)


def _watch_transformers(module: Any) -> None:
    def tell(args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
        _tell(_native.NUMBERER_TRAINER, argument(args, kwargs, 2, "state"), "global_step")

    _observe_known(module.CallbackHandler, "on_train_begin", before=tell)
    _observe_known(module.CallbackHandler, "on_step_end", before=tell)
    _observe_known(module.CallbackHandler, "on_train_end", before=_finished)


def _watch_lightning(module: Any) -> None:
    def tell(args: tuple[Any, ...], *ignored: object) -> None:
        trainer = getattr(args[0], "trainer", None)
        if trainer is not None and trainer.state.fn == "fit":
            _tell(_native.NUMBERER_TRAINER, trainer, "global_step")

    _observe_known(getattr(module, "_CheckpointConnector", None), "restore_loops", after=tell)
    _observe_known(getattr(module, "_FitLoop", None), "on_run_start", before=tell)
    _observe_known(getattr(module, "_TrainingEpochLoop", None), "on_advance_end", before=tell)
    _observe_known(module.Trainer, "_teardown", before=_finished)


def _watch_deepspeed(module: Any) -> None:
    def tell(args: tuple[Any, ...], *ignored: object) -> None:
        """Of several engines, as of an actor and a critic, the first one that trains gives the number."""
        global _first_engine
        engine = _first_engine and _first_engine()
        if engine is None and getattr(args[0], "optimizer", None) is not None:
            engine, _first_engine = args[0], _weakref.ref(args[0])
        _tell(_native.NUMBERER_ENGINE, engine, "global_steps")

    _observe_known(module.DeepSpeedEngine, "load_checkpoint", after=tell)
    _observe_known(module.DeepSpeedEngine, "_take_model_step", before=tell, after=tell)
