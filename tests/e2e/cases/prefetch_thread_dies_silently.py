"""A prefetch thread dies, and the main thread waits on its queue for ever."""

import queue
import threading

import torch
import torch.distributed as dist

import heeler


def prefetch():
    for index in range(100):
        ready.put(int("ten" if (rank, index) == (1, 10) else index))  # <- culprit


dist.init_process_group("gloo")
rank = dist.get_rank()
ready = queue.Queue(maxsize=3)
threading.Thread(target=prefetch, daemon=True).start()
for _ in range(20):
    ready.get()
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
