"""Every rank of a ring receives before it sends."""

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if step == 10:
        dist.recv(torch.empty(4), (rank - 1) % 3)  # <- culprit
        dist.send(torch.ones(4), (rank + 1) % 3)
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
