"""Times what the hooks add to the training thread of ddp.py, in that thread's CPU time.

Its step is made tiny, and runs in a tight loop, in turns with every hook in place and with every hook taken
out. The work that is done by the clock is timed by itself, between steps of full size that leave caches cold.
"""

from __future__ import annotations

import gc
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.optim.optimizer import _global_optimizer_post_hooks as post_hooks
from torch.utils.data import DataLoader, TensorDataset

WIDTH, FULL_BATCH = 128, 4096
BATCHES = 4  # An epoch, which is also a turn.
PAIRS = 400
LOOK_SECONDS = 4

hooks = {name.partition("hooks.")[2]: module for name, module in sys.modules.items() if "hooks." in name}
hooks = {name: module for name, module in hooks.items() if "heeler" in module.__name__}


def new_epoch(batch_size: int) -> Callable[[], None]:
    layers = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, 1))
    model = torch.nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    loader = DataLoader(TensorDataset(torch.randn(BATCHES, batch_size, WIDTH)), batch_size=None)

    def epoch() -> None:
        for (batch,) in loader:
            optimizer.zero_grad()
            (model(batch) - 1).square().mean().backward()
            optimizer.step()

    return epoch


def find_observers() -> list[tuple[Any, str, Any, Any]]:
    """Each one's owner and name, itself, and the function that it stands in for."""
    modules = list(sys.modules.values())
    classes = [each for each in gc.get_objects() if issubclass(type(each), type)]
    found = []
    for owner in modules + classes:
        for name, observer in getattr(owner, "__dict__", {}).items():
            bare = observer
            while type(bare) is hooks["_native"].Observer:
                bare = gc.get_referents(bare)[0]
            if bare is not observer:
                found.append((owner, name, observer, bare))
    return found


def seconds_added(epoch: Callable[[], None]) -> float:
    observers, post_hook = find_observers(), post_hooks[-1]

    def turn(is_hooked: bool) -> float:
        for owner, name, observer, bare in observers:
            setattr(owner, name, observer if is_hooked else bare)
        post_hooks.clear()
        post_hooks.update({-1: post_hook} if is_hooked else {})
        epoch()  # The interpreter adapts to the change.
        began = time.thread_time()
        epoch()
        return (time.thread_time() - began) / BATCHES

    orders = itertools.islice(itertools.cycle([(True, False), (False, True)]), PAIRS)
    pairs = [{is_hooked: turn(is_hooked) for is_hooked in order} for order in orders]
    return statistics.median(pair[True] - pair[False] for pair in pairs)


def share_of_looks(epoch: Callable[[], None]) -> float:
    spent: list[float] = []

    def timed(method: Callable[..., None]) -> Callable[..., None]:
        def call(*args: object) -> None:
            began = time.thread_time()
            method(*args)
            spent.append(time.thread_time() - began)

        return call

    watch, count = hooks["nonfinite"].Watch, hooks["numbering"].Count
    attend, review = watch.attend, count._review
    watch.attend, count._review = timed(attend), timed(review)
    start = time.monotonic()
    while time.monotonic() < start + LOOK_SECONDS:
        epoch()
    watch.attend, count._review = attend, review
    return sum(spent) / (time.monotonic() - start)


dist.init_process_group("gloo")
tiny, full = new_epoch(1), new_epoch(FULL_BATCH)
full()
rounds = range(int(sys.argv[1]))
print(
    json.dumps(
        {"calls": [seconds_added(tiny) for _ in rounds], "looks": [share_of_looks(full) for _ in rounds]}
    )
)
dist.destroy_process_group()
