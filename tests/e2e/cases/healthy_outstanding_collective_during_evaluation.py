"""Rank 0 evaluates with a collective outstanding, so on paper the ranks wait for each other."""

import threading

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
metrics = dist.new_group()
for step in range(20):
    if step == 10 and rank == 0:
        work = dist.all_reduce(torch.ones(1), group=metrics, async_op=True)
        threading.Event().wait(16)
        dist.barrier()
        work.wait()
    elif step == 10:
        dist.barrier()
        dist.all_reduce(torch.ones(1), group=metrics)
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
print("done: all steps")
