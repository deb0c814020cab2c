"""A forgotten breakpoint waits for a user who is not there."""

import os
import pdb
import sys

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if rank == 1 and step == 10:
        pdb.Pdb(stdin=os.fdopen(os.pipe()[0]), stdout=sys.stdout).set_trace()  # <- culprit
        print("resumed")  # <- culprit
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
