"""Two ranks enter different collectives, and nothing says which of them is right."""

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if rank == 0 and step == 10:
        dist.barrier()  # <- culprit
    dist.all_reduce(torch.ones(4))  # <- culprit
    heeler.beat()
dist.destroy_process_group()
