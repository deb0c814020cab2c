"""One rank finds nothing to do and exits with 0, while its peers wait for it to join."""

import os
import sys

import torch.distributed as dist

import heeler

heeler.beat()
if os.environ["RANK"] == "2":
    sys.exit(0)  # <- culprit
dist.init_process_group("gloo")
