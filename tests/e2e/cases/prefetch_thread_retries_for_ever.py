"""The main thread waits on a queue whose producer is polling for a file that never comes."""

import os
import queue
import threading
import time

import torch
import torch.distributed as dist

import heeler


def heartbeat():
    while True:
        time.sleep(5)


def prefetch():
    for index in range(100):
        while (rank, index) == (0, 10) and not os.path.exists("shard10"):  # <- culprit
            time.sleep(1)  # <- culprit
        ready.put(index)


dist.init_process_group("gloo")
rank = dist.get_rank()
ready = queue.Queue(maxsize=2)
threading.Thread(target=heartbeat, daemon=True).start()
threading.Thread(target=prefetch, daemon=True).start()
for _ in range(20):
    ready.get()
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
