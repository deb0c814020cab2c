"""Rank 1 logs an exception and trains on, and much later exits for another reason."""

import logging
import os

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if rank < 2 and step == 3:
        try:
            int("corrupt")
        except ValueError:
            logging.exception("skipping a record")
    if rank == 1 and step == 15:
        os._exit(7)  # <- culprit
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
