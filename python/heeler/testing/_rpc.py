"""Starts, inspects and ends torch RPC in a rank. All that relies on its private parts is here."""

from __future__ import annotations

import gc
import sys
import time
import warnings
from collections.abc import Mapping
from typing import Any

from heeler.testing import _asking, _world
from heeler.testing._settings import Settings
from heeler.testing._world import World

# A deletion that failed is sent again after a pause, during which RPC looks idle.
_RELEASE_SECONDS = 5.0


class Leak(AssertionError):
    """Raised by the owner of the references, which is seldom the rank at fault."""


def _rpc() -> Any:
    return sys.modules.get("torch.distributed.rpc")


def is_running() -> bool:
    return _rpc() is not None and _rpc().is_available() and bool(_rpc()._is_current_rpc_agent_set())


def was_started() -> bool:
    return bool(getattr(_rpc(), "_init_counter", 0))


def require() -> None:
    if not is_running():
        raise RuntimeError("RPC is not running in this process; give the test rpc=True")


def start(world: World, settings: Settings) -> None:
    rpc = _rpc()
    backends = rpc.backend_registry.BackendType.__members__
    backend = backends.get(getattr(settings.rpc_backend, "name", settings.rpc_backend))
    if backend is None:
        raise ValueError(f"rpc_backend must be one of {', '.join(backends)}, not {settings.rpc_backend!r}")
    options = settings.rpc_options
    if isinstance(options, Mapping) and backend.name == "TENSORPIPE":
        options = rpc.TensorPipeRpcBackendOptions(**options)  # The registry's way ignores a misspelt name.
    elif isinstance(options, Mapping):
        options = rpc.backend_registry.construct_rpc_backend_options(backend, **options)
    # torch gives this of its own code, and a suite may make errors of warnings.
    warnings.filterwarnings("ignore", "You are using a Backend .* as a ProcessGroup", module="torch")
    rpc.init_rpc(world.name, backend, rank=world.rank, world_size=world.size, rpc_backend_options=options)


def stop(world: World, check_leaks: bool) -> None:
    """Every rank calls this, once all have finished the test."""
    if check_leaks:
        _check_leaks(world)
    _rpc().shutdown()


def _nothing() -> None:
    pass


def probe(rank: int, seconds: float) -> Exception | None:
    """The error of a call to the rank, if it fails."""
    try:
        _rpc().rpc_sync(_world.worker_name(rank), _nothing, timeout=seconds)
    except Exception as error:
        return error
    return None


def count_pending() -> dict[str, int]:
    counts = _rpc()._rref_context_get_debug_info()
    return {"futures": int(counts["num_pending_futures"]), "users": int(counts["num_pending_users"])}


def count_references() -> dict[str, int]:
    counts = _rpc()._rref_context_get_debug_info()
    return {"owners": int(counts["num_owner_rrefs"]), "forks": int(counts["num_forks"])}


def _holds_reference_to(owner: int) -> bool:
    gc.unfreeze()
    kind = _rpc().PyRRef
    held = (value for value in gc.get_referents(*gc.get_objects()) if issubclass(type(value), kind))
    return any(not reference.is_owner() and reference.owner().id == owner for reference in held)


def _check_leaks(world: World) -> None:
    """torch's own check comes after its shutdown has deleted the references that are still held."""
    gc.collect()
    _rpc()._get_current_rpc_agent().join()  # Returns once no rank has a call in flight.
    deadline = time.monotonic() + _RELEASE_SECONDS
    for _ in _world.pauses():
        counts = count_references()
        if not counts["owners"]:
            _world.meet(world, "released")  # A shutdown would delete what another owner is about to report.
            return
        if time.monotonic() >= deadline:
            break
    holders = [
        str(rank)
        for rank in range(world.size)
        if _asking.ask(world, rank, lambda: _holds_reference_to(world.rank), 60)
    ]
    where = f"still held on rank {', '.join(holders)}" if holders else "never released"
    forks = "fork" if counts["forks"] == 1 else "forks"
    raise Leak(f"{world.name} owns {counts['owners']}, with {counts['forks']} {forks}, {where}")
