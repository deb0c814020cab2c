"""Runs a test on several ranks under heeler's supervisor. docs/reference/testing.md is the guide."""

from heeler.testing._decorator import distributed
from heeler.testing._errors import ErrorKind, error_kind
from heeler.testing._failure import Failure
from heeler.testing._profiling import find_event
from heeler.testing._settings import configure
from heeler.testing._waiting import (
    wait_until,
    wait_until_owners_and_forks,
    wait_until_rank_failed,
    wait_until_rpc_drained,
)
from heeler.testing._world import World, current_world, worker_name

__all__ = [
    "ErrorKind",
    "Failure",
    "World",
    "configure",
    "current_world",
    "distributed",
    "error_kind",
    "find_event",
    "wait_until",
    "wait_until_owners_and_forks",
    "wait_until_rank_failed",
    "wait_until_rpc_drained",
    "worker_name",
]
