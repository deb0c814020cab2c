"""One of a pool's workers blocks on a pipe, while every rank also has a thread that sleeps."""

import multiprocessing
import os
import threading
import time

import torch
import torch.distributed as dist

import heeler


def score(sample):
    if sample == (1, 10, 3):
        os.read(os.pipe()[0], 1)  # <- culprit


def heartbeat():
    while True:
        time.sleep(5)


pool = multiprocessing.get_context("fork").Pool(2)
dist.init_process_group("gloo")
rank = dist.get_rank()
threading.Thread(target=heartbeat, daemon=True).start()
for step in range(20):
    pool.map(score, [(rank, step, item) for item in range(4)])
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
