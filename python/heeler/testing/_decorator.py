"""`@distributed`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

from heeler.testing import _run, _settings
from heeler.testing._rank import Call

Test = Callable[..., Any]


@overload
def distributed(test: Test, /, **settings: Any) -> Test: ...
@overload
def distributed(*in_order: Any, **settings: Any) -> Callable[[Test], Test]: ...
def distributed(*in_order: Any, **settings: Any) -> Any:
    """Run a test function or method on every rank. A parameter named `world` gets the rank's World.

    The settings and their defaults, which `configure` changes for a whole suite:

        world_size=3, backend="gloo", rpc=False, clean_shutdown=True, timeout=60, faults=(),
        backend_options={}, rpc_backend="TENSORPIPE", rpc_options={}, seed=0, check_leaks=True, fork=True
    """
    if len(in_order) == 1 and callable(in_order[0]):
        return distributed(**settings)(in_order[0])
    given = dict(inspect.signature(_settings.Settings).bind_partial(*in_order).arguments)
    if twice := given.keys() & settings.keys():
        raise TypeError(f"distributed got {twice.pop()} twice")
    given.update(settings)
    _settings.resolve(given)  # A mistake shows where it was made.
    return lambda test: _wrap(test, given)


def _wrap(test: Test, given: dict[str, Any]) -> Test:
    if inspect.isclass(test) or not callable(test):
        raise TypeError(f"@distributed decorates a test function or method, not {test!r}")
    if inspect.isgeneratorfunction(test) or inspect.isasyncgenfunction(test):
        raise TypeError(f"{test.__name__} yields, so its body would never run")

    @functools.wraps(test)
    def on_every_rank(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        _run.run_test(Call(test, args, kwargs), _settings.resolve(given))

    # pytest would look for a fixture named `world`.
    signature = inspect.signature(test)
    others = [parameter for parameter in signature.parameters.values() if parameter.name != "world"]
    vars(on_every_rank).update(__signature__=signature.replace(parameters=others), _heeler_test=test)
    return on_every_rank
