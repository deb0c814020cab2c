"""Rank 2 has finished and gone, while rank 1 waits in a subgroup for rank 0's last checkpoint."""

import time

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
savers = dist.new_group([0, 1])
for _ in range(20):
    dist.all_reduce(torch.ones(4))
    heeler.beat()
if rank == 0:
    time.sleep(16)
if rank < 2:
    dist.barrier(group=savers)
dist.destroy_process_group()
print("done: all steps")
