"""A compiled model and optimizer step, with a hang in a function that the compiled model calls."""

import time

import torch
import torch.distributed as dist
from common import own_batches, record, should_hang, small_model
from torch._dynamo.utils import counters


@torch.library.custom_op("example::look_up", mutates_args=())
def look_up(inputs: torch.Tensor) -> torch.Tensor:
    if should_hang(len(losses)):
        time.sleep(3600)  # <- culprit
    return inputs.clone()


look_up.register_fake(torch.empty_like)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = small_model()

    def forward(self, inputs):
        return self.layers(look_up(inputs))


dist.init_process_group("gloo")
# Hooks could only disturb tracing, which aot_eager shares with the far slower default backend.
model = torch.nn.parallel.DistributedDataParallel(torch.compile(Model(), backend="aot_eager", fullgraph=True))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
compiled_step = torch.compile(lambda: optimizer.step(), backend="aot_eager")
losses = []
for inputs, targets in own_batches():
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    compiled_step()
    losses.append(loss.item())
graphs = {"breaks": sum(counters["graph_break"].values()), "graphs": counters["stats"]["unique_graphs"]}
record(losses, model.parameters(), compilation=graphs)
dist.destroy_process_group()
