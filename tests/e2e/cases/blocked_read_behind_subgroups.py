"""One rank of a 2x2 grid reads a file that never answers, behind two layers of subgroups."""

import os
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def load_batch(path):
    with open(path, "rb") as f:  # <- culprit
        return torch.tensor(list(f.read()), dtype=torch.float32).view(16, 8) / 255


dist.init_process_group("gloo")
rank = dist.get_rank()
tensor_group = [dist.new_group(r) for r in ([0, 1], [2, 3])][rank // 2]
data_group = [dist.new_group(r) for r in ([0, 2], [1, 3])][rank % 2]
model = DDP(nn.Linear(8, 1), process_group=data_group)
opt = torch.optim.SGD(model.parameters(), lr=0.01)

with tempfile.TemporaryDirectory() as root:
    paths = [os.path.join(root, f"batch{i}.bin") for i in range(60)]
    for i, path in enumerate(paths):
        if rank == 3 and i == 30:
            os.mkfifo(path)  # stands in for a file on a dead network mount
        else:
            with open(path, "wb") as f:
                f.write(os.urandom(128))

    for path in paths:
        batch = load_batch(path)
        dist.all_reduce(batch, group=tensor_group)
        loss = model(batch).pow(2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        time.sleep(0.01)

dist.destroy_process_group()
