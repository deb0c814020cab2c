"""As on NCCL, the victims' collective returns at once and they spin later, each at a line of its own."""

import os
import time

import torch
import torch.distributed as dist

import heeler


def log_loss(finished):
    while not finished():
        os.sched_yield()


def clip_gradients(finished):
    while not finished():
        os.sched_yield()


dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if rank == 2 and step == 10:
        time.sleep(1000)  # <- culprit
    finished = dist.all_reduce(torch.ones(4), async_op=True).get_future().done
    (log_loss if rank == 0 else clip_gradients)(finished)
    heeler.beat()
dist.destroy_process_group()
