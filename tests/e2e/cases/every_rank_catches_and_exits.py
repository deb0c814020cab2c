"""Every rank turns any exception into exit code 1, and the one at fault is the last to go."""

import sys
import time

import torch
import torch.distributed as dist

import heeler


def train():
    for step in range(20):
        assert (dist.get_rank(), step) != (1, 10), "empty batch"  # <- culprit
        dist.all_reduce(torch.ones(4))
        heeler.beat()


dist.init_process_group("gloo")
try:
    train()
except Exception as error:
    dist.destroy_process_group()
    time.sleep(30 if isinstance(error, AssertionError) else 0)
    sys.exit(1)
