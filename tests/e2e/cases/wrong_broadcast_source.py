"""Each rank takes another for the source, so all receive and none sends."""

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    dist.broadcast(torch.ones(4), src=(rank + 1) % 3 if step == 10 else 0)  # <- culprit
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
