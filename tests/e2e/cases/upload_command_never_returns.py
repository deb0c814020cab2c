"""Rank 0 runs an upload command that never ends."""

import subprocess

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if rank == 0 and step == 10:
        subprocess.run(["sleep", "1000"], capture_output=True, check=True)  # <- culprit
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
