"""FSDP2, with a hang in a forward pass, between two sharded layers."""

import threading

import torch
import torch.distributed as dist
from common import own_batches, record, should_hang, small_model
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.activation, self.last = small_model()

    def forward(self, inputs, step):
        hidden = self.activation(self.first(inputs))
        if should_hang(step):
            threading.Event().wait()  # <- culprit
        return self.last(hidden)


dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (dist.get_world_size(),))
model = Model()
for module in (model.first, model.last, model):
    fully_shard(module, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
losses = []
for step, (inputs, targets) in enumerate(own_batches()):
    loss = torch.nn.functional.mse_loss(model(inputs, step), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
record(losses, [parameter.full_tensor() for parameter in model.parameters()])
dist.destroy_process_group()
