"""A logging thread's regex keeps the GIL, so the main thread stops at a line that is not at fault."""

import re
import threading
import time

import torch
import torch.distributed as dist

import heeler


def redact(text):
    time.sleep(0.05)
    return re.fullmatch("(a+)+b", text)  # <- culprit


dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(20):
    if rank == 2 and step == 10:
        threading.Thread(target=redact, args=("a" * 64,), daemon=True).start()
        time.sleep(0.1)
    dist.all_reduce(torch.ones(4))
    heeler.beat()
dist.destroy_process_group()
