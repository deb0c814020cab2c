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


def changed_loggers(before: Loggers, package: str, known: list[str]) -> Loggers:
    """`known` are those that the script had before the import, perhaps from one of its dependencies."""
    changes = {}
    for logger, now in read_loggers().items():
        old = before.get(logger, _AT_FIRST)
        if logger not in before and logger.name not in known:
            old = {**old, "disabled": None}  # logging.config disables those that it finds.
        elif logger.name in known and logger.name.partition(".")[0] != package:
            continue
        if change := {name: value for name, value in now.items() if value != old[name]}:
            changes[logger] = change
    return changes


def set_loggers(changes: Loggers) -> None:
    for logger, change in changes.items():
        vars(logger).update(change)
    if changes:
        root = sys.modules["logging"].root
        root.setLevel(root.level)  # It empties every logger's cache of levels.
