"""Durations, and the table of limits by name."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Union

from heeler import _native

Duration = Union[float, str, timedelta, None]


def to_seconds(duration: Duration) -> float:
    """Zero or less means no limit."""
    if duration is None:
        return 0.0
    if isinstance(duration, str):
        return _native.parse_duration(duration)
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not hasattr(duration, "__float__") or math.isnan(duration):
        kind = ValueError if isinstance(duration, float) else TypeError
        raise kind(f"a limit is a number of seconds, a timedelta or text such as '10m', not {duration!r}")
    return float(duration)


def set_deadlines(limits: Mapping[str, Duration]) -> None:
    """Give sections their limits by name, over those in the code. Names from earlier calls stay."""
    for name, seconds in [(name, to_seconds(limit)) for name, limit in limits.items()]:
        _native.set_limit(name, seconds)


def collective_timeout(minimum: Duration = "30m", margin: Duration = "1m") -> timedelta:
    """A `timeout` for init_process_group that lets ranks wait out the longest section in the table."""
    longest = _native.longest_limit()
    return timedelta(seconds=max(to_seconds(minimum), longest + max(to_seconds(margin), 0)))
