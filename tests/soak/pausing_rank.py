"""A healthy DDP job in which one rank or another pauses, in many ways. Takes its seconds and a seed."""

import gc
import itertools
import queue
import random
import subprocess
import sys
import threading
import time

import torch
import torch.distributed as dist

LONGEST_PAUSE = 45


def compute(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def wait_for_command(seconds: float) -> None:
    subprocess.check_output(["sleep", f"{seconds:f}"])


def wait_for_thread(seconds: float) -> None:
    batches: queue.Queue[None] = queue.Queue()
    threading.Timer(seconds, batches.put, [None]).start()
    batches.get()


def train(seconds: float, seed: int) -> None:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 16))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    dice = random.Random(seed)  # Every rank draws the same.
    longest = min(LONGEST_PAUSE, seconds * 0.6)
    end = time.monotonic() + seconds
    for step in itertools.count(1):
        model(torch.ones(16)).sum().backward()
        optimizer.step()
        # The longest comes first, after a quick rhythm, when heeler has least reason to expect it.
        length = longest if step == 30 else longest * dice.random() ** 3
        pause = dice.choice([time.sleep, compute, wait_for_command, wait_for_thread])
        rank = dice.randrange(dist.get_world_size())
        if (step == 30 or (step > 30 and dice.random() < 0.05)) and rank == dist.get_rank():
            print(f"pause {length:.1f}", flush=True)
            pause(length)
        done = torch.tensor(float(step >= 30 and time.monotonic() > end))
        dist.broadcast(done, 0)
        if done:
            break


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train(float(sys.argv[1]), int(sys.argv[2]))
    gc.collect()  # torch can deadlock on the GIL if DDP is the last to hold the group.
    dist.destroy_process_group()
