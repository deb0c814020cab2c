"""Looks through what torch's profilers recorded."""

from __future__ import annotations

import difflib
from typing import Any

_NAMES_SHOWN = 12


def find_event(profile: Any, part: str) -> Any:
    """The first event with `part` in its name, from a finished profiler or from its events."""
    events = profile.events() if hasattr(profile, "events") else getattr(profile, "function_events", profile)
    names = set()
    for event in events or ():
        name = getattr(event, "name", None) or event.key  # Averages have only a key.
        if part in name:
            return event
        names.add(name)
    if not names:
        raise LookupError(f"no event has {part!r} in its name: the profiler has recorded nothing")

    def distance(name: str) -> tuple[float, str]:
        return -difflib.SequenceMatcher(None, part.lower(), name.lower()).ratio(), name

    nearest = ", ".join(map(repr, sorted(names, key=distance)[:_NAMES_SHOWN]))
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    raise LookupError(f"no event has {part!r} in its name. The events, nearest first: {nearest}{rest}")
