"""Both main threads receive from each other, and a timer's thread is yet to send."""

import threading

import torch
import torch.distributed as dist

import heeler

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if step == 10 and rank == 0:
        threading.Timer(16, dist.send, (torch.ones(4), 1)).start()
        dist.recv(torch.empty(4), 1)
    elif step == 10:
        dist.recv(torch.empty(4), 0)
        dist.send(torch.ones(4), 0)
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
print("done: all steps")
