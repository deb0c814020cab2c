from collections.abc import Callable
from typing import Any, TypeVar

_Key = TypeVar("_Key")

def await_orders(socket: int, /) -> int:
    """Wait to become a rank, take its session and streams, and return the descriptor of its command."""

def overwrite_variable(name: str, entries: bytes, /) -> None:
    """Put the entries where that variable stands in the memory that /proc/PID/environ shows."""

def become_subreaper() -> None: ...
def open_memory_file() -> int:
    """conda's Pythons have no os.memfd_create."""

def confine_to_reading(channel: int, cpu_seconds: float, /) -> None:
    """See src/worker/standby/confine.h."""

def bracket(function: object, before: Callable[[str], Callable[[], None] | None], /) -> object:
    """The function, with no added frame. `before` gets its first argument, and says what to call after it."""

def prefault_like(model: int, /) -> None:
    """See src/worker/standby/prefault.h."""

def changed(
    copies: dict[_Key, tuple[dict[Any, Any], dict[Any, Any]]],
    checked: bytearray,
    counts_additions: bool = False,
    /,
) -> list[_Key]:
    """The keys whose first dictionary has lost or replaced an item of the second, which is its copy.

    It notes in `checked` what it need not compare again. Empty that before a first dictionary is freed.
    """

def changed_lists(copies: dict[_Key, tuple[list[Any], list[Any]]], /) -> list[_Key]:
    """The keys whose first list differs from the second. It copies no page of a fork."""

def environment() -> list[str]:
    """The C library's, which os.environ does not follow."""

def take_notes(go_on: bool, /) -> str:
    """Those of src/worker/standby/notes.h since the last call, each ending with NUL."""
