"""A DDP job that trains for ever, resumes from its checkpoint, and tells the benchmark of each step."""

from __future__ import annotations

import argparse
import os
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

WIDTH = 128
RANK = int(os.environ["RANK"])
EVENTS = os.open("events", os.O_WRONLY)


def tell(kind: str, value: int) -> None:
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    os.write(EVENTS, f"{kind} {attempt} {RANK} {value} {time.monotonic()}\n".encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--pause", type=float, default=0.01, help="stands for the wait for an accelerator")
    parser.add_argument("--save-every", type=int, default=10)
    parser.add_argument("--hang-at", type=int, help="the step at which rank 1 falls asleep")
    options = parser.parse_args()

    tell("started", os.getpid())
    dist.init_process_group("gloo")
    layers = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, 1))
    step = 0
    if os.path.exists("checkpoint"):
        step, weights = torch.load("checkpoint")
        layers.load_state_dict(weights)
    model = torch.nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    loader = DataLoader(TensorDataset(torch.randn(4, options.batch, WIDTH)), batch_size=None)

    while True:
        for (batch,) in loader:
            optimizer.zero_grad()
            (model(batch) - 1).square().mean().backward()
            optimizer.step()
            step += 1
            if RANK == 0:
                tell("step", step)
            if RANK == 0 and options.save_every and step % options.save_every == 0:
                torch.save((step, layers.state_dict()), "checkpoint.new")
                os.replace("checkpoint.new", "checkpoint")
            if RANK == 1 and step == options.hang_at:
                time.sleep(3600)
            if options.pause:
                time.sleep(options.pause)


if __name__ == "__main__":
    main()
