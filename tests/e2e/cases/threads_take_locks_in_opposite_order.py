"""The main thread and a cache's thread each hold the lock that the other needs."""

import threading

import torch
import torch.distributed as dist

import heeler

index_lock, data_lock, started = threading.Lock(), threading.Lock(), threading.Event()


def evict():
    with data_lock:
        started.set()
        index_lock.acquire()  # <- culprit


dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if rank == 2 and step == 10:
        with index_lock:
            threading.Thread(target=evict, name="evictor", daemon=True).start()
            started.wait()
            data_lock.acquire()  # <- culprit
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
