def await_orders(socket: int, /) -> int:
    """Wait to become a rank, take its session and streams, and return the descriptor of its command."""

def overwrite_variable(name: str, entries: bytes, /) -> None:
    """Put the entries where that variable stands in the memory that /proc/PID/environ shows."""

def become_subreaper() -> None: ...
