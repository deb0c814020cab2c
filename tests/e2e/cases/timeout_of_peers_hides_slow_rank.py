"""The peers time out and crash, while the rank that they waited for lives on."""

import datetime
import time

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
dist.barrier()
impatient = dist.new_group(timeout=datetime.timedelta(seconds=5))
for step in range(20):
    if rank == 1 and step == 10:
        time.sleep(1000)  # <- culprit
    if step == 10:
        dist.all_reduce(torch.ones(1), group=impatient)
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
