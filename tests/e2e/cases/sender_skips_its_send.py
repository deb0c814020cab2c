"""Rank 0 waits for a message that rank 1 never sends, and rank 1 waits for rank 0 in the next collective."""

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if rank == 0:
        dist.recv(torch.empty(4), 1)  # <- culprit
    elif rank == 1 and step != 10:
        dist.send(torch.ones(4), 0)
    dist.all_reduce(torch.ones(4))  # <- culprit
    heeler.beat()
dist.destroy_process_group()
