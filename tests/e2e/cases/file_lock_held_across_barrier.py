"""Rank 0 calls a barrier while it holds the lock that its peers need in order to get there."""

import fcntl

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if step == 10:
        with open("cache.lock", "a") as lock:
            if rank == 0:
                fcntl.flock(lock, fcntl.LOCK_EX)
            dist.all_reduce(torch.ones(1))
            fcntl.flock(lock, fcntl.LOCK_EX)
            dist.barrier()  # <- culprit
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
