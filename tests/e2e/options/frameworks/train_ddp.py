"""DDP, with a hang in a DataLoader's worker process."""

import os

import torch
import torch.distributed as dist
from common import BATCH, STEPS, own_batches, record, should_hang, small_model


class Batches(torch.utils.data.Dataset):
    batches = own_batches()

    def __len__(self):
        return STEPS

    def __getitem__(self, step):
        if should_hang(step):
            os.read(os.pipe()[0], BATCH)  # <- culprit
        return self.batches[step]


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(small_model())
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
loader = torch.utils.data.DataLoader(
    Batches(), batch_size=None, num_workers=1, multiprocessing_context="fork"
)
for inputs, targets in loader:
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
record(losses, model.parameters())
dist.destroy_process_group()
