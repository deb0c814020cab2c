"""What the training scripts share: data, the moment to hang, and the record of a finished run."""

import json
import os
from pathlib import Path

import torch

STEPS = 40
BATCH = 8
RANK = int(os.environ["RANK"])


def regression_data():
    inputs = torch.randn(2 * STEPS * BATCH, 4, generator=torch.Generator().manual_seed(0))
    return inputs, inputs.sum(1, keepdim=True)


def small_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))


def own_batches():
    """This rank's half of the data."""
    inputs, targets = regression_data()
    return list(zip(inputs[RANK::2].split(BATCH), targets[RANK::2].split(BATCH)))


def should_hang(step):
    return RANK == 1 and step == 10 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"


def record(losses, parameters, **more):
    weights = torch.cat([parameter.detach().flatten() for parameter in parameters]).tolist()
    Path(f"trained{RANK}.json").write_text(json.dumps({"losses": losses, "weights": weights, **more}))
