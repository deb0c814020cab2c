"""A DDP job on gloo. The file `plan` says how it is slow just now."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

RANK = int(os.environ["RANK"])


class Images(Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if RANK == 1 and Path("plan").read_text() == "data":
            time.sleep(0.2)  # <- data
        return torch.ones(8)


class SlowToPickle:
    def __reduce__(self):
        time.sleep(0.06)  # <- checkpoint
        return int, ()


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
plan = None
for batch in DataLoader(Images(), num_workers=1):
    before, plan = plan, Path("plan").read_text()
    if plan == "steady" and RANK == 1:
        time.sleep(0.06)  # <- steady
    time.sleep(0.07)
    model(batch).sum().backward()
    optimizer.step()
    if plan == "checkpoint" and RANK == 0:
        torch.save(SlowToPickle(), "checkpoint")
    if plan != before:
        os.write(1, f"{RANK} {os.getpid()} follows {plan}\n".encode())
