"""What an import does to loggers, so that this can come after what the script has done to them."""

from __future__ import annotations

import sys
from typing import Any

Loggers = dict[Any, dict[str, Any]]

_AT_FIRST = {"level": 0, "propagate": True, "disabled": False}


def read_loggers() -> Loggers:
    logging = sys.modules.get("logging")
    if logging is None:
        return {}
    loggers = [each for each in logging.root.manager.loggerDict.values() if isinstance(each, logging.Logger)]
    return {logger: {name: getattr(logger, name) for name in _AT_FIRST} for logger in loggers}


def changed_loggers(before: Loggers, package: str, known: dict[str, bool]) -> Loggers:
    """`known` are those that the script had before the import, perhaps from one of its dependencies."""
    changes = {}
    for logger, now in read_loggers().items():
        old = before.get(logger, _AT_FIRST)
        is_the_imports = logger.name not in known or logger.name.partition(".")[0] == package
        change = {name: value for name, value in now.items() if is_the_imports and value != old[name]}
        if logger not in before:  # logging.config disables all that it finds, and finds more in a fork.
            change.setdefault("disabled", known.get(logger.name, False))
        if change:
            changes[logger] = change
    return changes


def set_loggers(changes: Loggers) -> None:
    for logger, change in changes.items():
        for name, value in change.items():
            setattr(logger, name, value)
    if changes:
        root = sys.modules["logging"].root
        root.setLevel(root.level)  # It empties every logger's cache of levels.
