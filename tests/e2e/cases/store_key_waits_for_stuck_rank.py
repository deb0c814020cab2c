"""Two ranks wait in the store for a key, and the rank that would set it is reading a dead pipe."""

import os

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
for step in range(20):
    if step == 10 and rank == 0:
        store.set("vocabulary", os.read(os.pipe()[0], 1))  # <- culprit
    if step == 10:
        store.wait(["vocabulary"])
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
