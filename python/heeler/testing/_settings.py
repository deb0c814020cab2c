"""What a test, or a whole suite, can ask of its world."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from heeler._limits import Duration, to_seconds


@dataclasses.dataclass(frozen=True)
class Settings:
    world_size: int = 3
    backend: str | None = "gloo"
    rpc: bool = False
    clean_shutdown: bool = True
    timeout: Duration = 60
    faults: Sequence[str] = ()
    backend_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    rpc_backend: str = "TENSORPIPE"
    rpc_options: Any = dataclasses.field(default_factory=dict)
    seed: int = 0
    check_leaks: bool = True
    fork: bool = True

    @property
    def needs_torch(self) -> bool:
        return self.backend is not None or self.rpc


_suite = Settings()


def configure(**settings: Any) -> None:
    """Set the whole suite's defaults. It takes the arguments of `distributed`."""
    global _suite
    _suite = resolve(settings)


def resolve(given: Mapping[str, Any]) -> Settings:
    """The suite's settings with these on top. Mappings of options are merged."""
    known = [field.name for field in dataclasses.fields(Settings)]
    changes = dict(given)
    for name, value in given.items():
        if name not in known:
            raise TypeError(f"there is no setting {name!r}; the settings are {', '.join(known)}")
        if isinstance(value, Mapping) and isinstance(getattr(_suite, name), Mapping):
            changes[name] = {**getattr(_suite, name), **value}
    if changes.get("backend") == "none":
        changes["backend"] = None
    if isinstance(changes.get("faults"), str):
        changes["faults"] = [changes["faults"]]
    settings = dataclasses.replace(_suite, **changes)
    _check(settings)
    return settings


def _check(settings: Settings) -> None:
    if type(settings.world_size) is not int or settings.world_size < 1:
        raise ValueError(f"world_size must be a whole number from 1 up, not {settings.world_size!r}")
    if not isinstance(settings.backend, (str, type(None))):
        raise TypeError(f"backend must be a name such as 'gloo', or None, not {settings.backend!r}")
    if not isinstance(settings.faults, Sequence) or not all(
        isinstance(spec, str) for spec in settings.faults
    ):
        raise TypeError(f"faults must be a list such as ['kill:rank=1,step=2'], not {settings.faults!r}")
    if any(not spec.strip() or "\0" in spec for spec in settings.faults):
        raise ValueError(f"faults has a spec that is empty or holds a NUL: {settings.faults!r}")
    if not isinstance(settings.backend_options, Mapping):
        raise TypeError(f"backend_options must be a dictionary, not {settings.backend_options!r}")
    to_seconds(settings.timeout)
