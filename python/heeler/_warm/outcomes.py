"""What an import has left in its modules. In a cold worker, that shows what the script did before."""

from __future__ import annotations

import os
import sys

from .surroundings import is_plain, namespace

Outcome = dict[str, str]

_CONTAINERS = {dict, list, set, frozenset, tuple}
_LONGEST_KEPT = 31  # A longer text may hold a random id.
_LARGEST = 1e9  # A number beyond it may be an address or a time.


def read_outcome(modules: list[str]) -> Outcome:
    """Plain values, and the sizes of containers, whose order may follow the hash seed."""
    outcome: Outcome = {}
    pid = os.getpid()
    for module in modules:
        for name, value in namespace(sys.modules.get(module)).copy().items():
            kind = type(value)
            if kind in _CONTAINERS or (kind in (str, bytes) and len(value) > _LONGEST_KEPT):
                value = len(value)
            elif not is_plain(value) or (kind in (int, float) and (value == pid or abs(value) > _LARGEST)):
                continue
            if not name.startswith("__"):
                outcome[f"{module}.{name}"] = repr(value)
    return outcome
