"""A crop never accepts a blank sample, so one DataLoader worker loops for ever."""

import random
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Dataset


class Signals(Dataset):
    def __init__(self, rank):
        self.rows = torch.rand(400, 32).add(0.1).tolist()
        if rank == 1:
            self.rows[120] = [0.0] * 32  # one blank recording in this shard

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row, crop = self.rows[index], []
        while not any(crop):  # <- culprit
            start = random.randrange(24)  # <- culprit
            crop = row[start : start + 8]  # <- culprit
        return torch.tensor(crop)


dist.init_process_group("gloo")
rank = dist.get_rank()
model = DDP(nn.Linear(8, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.01)

for batch in DataLoader(Signals(rank), batch_size=4, num_workers=2):
    loss = model(batch).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    time.sleep(0.01)

dist.destroy_process_group()
