"""The host waits for its GPU at two lines of each step. The file `plan` says how the job is slow just now."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from cluster import LAST, RANK, join, launch_kernel, steps

join()
values, plan = torch.empty(4, device="cuda"), None
for _ in steps(10**9):
    before, plan = plan, Path("plan").read_text()
    slow = plan if RANK == LAST else None
    if slow == "host":
        time.sleep(0.08)  # <- host
    launch_kernel(0.6 if slow == "device" else 0.8 if plan == "hidden" else 0.1)
    if plan != "hidden":
        torch.cuda.synchronize()  # <- device
    dist.all_reduce(values)
    if slow == "hidden":
        time.sleep(0.6)
    float(values[0])
    if plan != before:
        os.write(1, f"{RANK} {os.getpid()} follows {plan}\n".encode())
