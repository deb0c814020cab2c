"""A DDP job in which rank 1 spends a set share of each step at one line, and times that itself."""

from __future__ import annotations

import os
import sys
import time

import torch
import torch.distributed as dist
from ddp import RANK, WIDTH, tell  # type: ignore[import-not-found]

PAUSE = 0.1  # stands for the wait for an accelerator


def augment(seconds: float) -> float:
    began = time.monotonic()
    time.sleep(seconds)
    return time.monotonic() - began


def main() -> None:
    share = float(sys.argv[1])
    tell("started", os.getpid())
    dist.init_process_group("gloo")
    layer = torch.nn.TransformerEncoderLayer(WIDTH // 4, 2, WIDTH // 2)
    model = torch.nn.parallel.DistributedDataParallel(layer)
    optimizer = torch.optim.AdamW(model.parameters())
    usual = PAUSE
    while True:
        slow = augment(usual * share / (1 - share)) if RANK == 1 else 0
        began = time.monotonic()
        optimizer.zero_grad()
        time.sleep(PAUSE)
        model(torch.randn(8, 4, WIDTH // 4)).square().mean().backward()
        optimizer.step()
        usual += (time.monotonic() - began - usual) / 4
        if RANK == 1:
            tell("step", round(slow * 1e6))


if __name__ == "__main__":
    main()
