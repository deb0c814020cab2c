"""The top level wraps every exception in one of its own."""

import torch
import torch.distributed as dist

import heeler


def train():
    for step in range(20):
        weight = 1 / (step - 10 if dist.get_rank() == 0 else 1)  # <- culprit
        dist.all_reduce(torch.ones(4) * weight)
        heeler.beat()


dist.init_process_group("gloo")
try:
    train()
except Exception as error:
    raise RuntimeError("training failed") from error
