"""One rank sizes a histogram from its own batch, and gloo aborts a peer that receives it."""

import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def class_histogram(labels):
    counts = torch.bincount(labels, minlength=6)
    dist.all_reduce(counts)  # <- culprit
    return counts


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    model = DDP(nn.Linear(8, 1))
    opt = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(100):
        if rank == 0 and step % 10 == 0:
            print(f"step {step}", flush=True)
        labels = torch.randint(0, 6, (16,))
        if rank == 1 and step == 30:
            labels[0] = 255  # an "ignore" label nobody filtered out
        class_histogram(labels)
        opt.zero_grad()
        model(torch.randn(16, 8)).pow(2).mean().backward()
        opt.step()
        time.sleep(0.01)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
