"""The environment as Python and native code each see it."""

from __future__ import annotations

import os

from . import _native

# For each name, its value in os.environ and in the C library. os.putenv changes only the second.
Variables = dict[str, "list[str | None]"]


_latest: tuple[list[str], dict[bytes, bytes], Variables] = ([], {}, {})


def read_variables() -> Variables:
    """Do not change the result: it is given out again while nothing has changed."""
    global _latest
    entries, data = _native.environment(), vars(os.environ)["_data"].copy()
    if (entries, data) != _latest[:2]:
        native = dict(entry.partition("=")[::2] for entry in entries)
        own = {os.fsdecode(name): os.fsdecode(value) for name, value in data.items()}
        names = filter(None, native.keys() | own.keys())
        _latest = entries, data, {name: [own.get(name), native.get(name)] for name in names}
    return _latest[2]


def changed_variables(before: Variables) -> Variables:
    now = read_variables()
    names = [name for name in before.keys() | now.keys() if before.get(name) != now.get(name)]
    return {name: now.get(name, [None, None]) for name in names}


def set_variables(variables: Variables) -> None:
    for name, (own, native) in variables.items():
        os.environ[name] = own or ""
        if own is None:
            del os.environ[name]
        if native is None:
            os.unsetenv(name)
        else:
            os.putenv(name, native)
