"""Ways to train on one rank. Each runs once without heeler.keep, and once with it and two kills."""

import json
import signal
import sys
from pathlib import Path

import torch
from data import Noisy, seed
from kills import digests_of
from torch import nn
from torch.utils.data import DataLoader

import heeler


def train(model, optimizers, loader, turn, *more, wrap=lambda loader: loader):
    turns = [0]
    loop = iter if is_calm else heeler.keep(model, *optimizers, turns, *more).loop
    for _ in loop(range(3)):
        for batch in loop(wrap(loader)):
            death = Path(f"{recipe}.died{turns[0]}")
            if turns[0] in (9, 13) and not is_calm and not death.exists():
                death.touch()
                signal.raise_signal(signal.SIGKILL)
            turn(batch)
            turns[0] += 1
    return model.state_dict()


def small_model():
    return nn.Sequential(nn.Linear(8, 16), nn.Dropout(), nn.Linear(16, 1))


def usual(loader, *more, model=None, before=lambda model: None, **options):
    model = model or small_model()
    optimizer = torch.optim.Adam(model.parameters())

    def turn(batch):
        before(model)
        inputs, targets = batch[1] if type(batch[0]) is int else batch
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

    return train(model, [optimizer], loader, turn, *more, **options)


def shuffled(**options):
    return DataLoader(Noisy(24), 4, shuffle=True, **options)


def own_generator():
    loader = shuffled(generator=torch.Generator().manual_seed(3))
    tensors = usual(loader)
    Path("loads").write_text(str(loader.dataset.loads))
    return tensors


def workers():
    return usual(shuffled(num_workers=2))


def enumerated_workers():
    generator = torch.Generator().manual_seed(3)
    return usual(shuffled(num_workers=1, generator=generator), generator, wrap=enumerate)


def stateful_loader():
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader = StatefulDataLoader(Noisy(24), 4, shuffle=True)
    return usual(loader, loader)


def large_model():
    """Its copy takes long enough to be caught in the act."""
    return nn.Sequential(nn.Linear(8, 1000), nn.Linear(1000, 1000), nn.Linear(1000, 1))


def writes_through_data():
    return usual(shuffled(), model=large_model(), before=lambda model: model[1].weight.data.mul_(0.9))


def writes_in_place():
    """They begin only once copies are made in the background."""
    model = large_model()
    first = model[2].bias.detach().clone()

    @torch.no_grad()
    def decay(model):
        if model[2].bias != first:
            model[1].weight.mul_(0.9)

    return usual(shuffled(), model=model, before=decay)


def writes_through_alias():
    model = large_model()
    alias = model[1].weight.detach().numpy()
    return usual(shuffled(), model=model, before=lambda _: alias.__imul__(0.9))


def writes_sparsely_through_aliases():
    model = large_model()
    array, tensor = model[1].weight.detach().numpy(), model[0].weight.data

    def nudge(model):
        array[1, 1] += 0.01
        tensor[1, 1] += 0.01
        model[2].weight.detach().numpy()[0, 100] += 0.01

    return usual(shuffled(), model=model, before=nudge)


def two_optimizers():
    """The second steps on every third turn, so it has gradients pending when the first is copied."""
    model = small_model()
    often, seldom = torch.optim.SGD(model[0].parameters(), 0.01, 0.9), torch.optim.Adam(model[2].parameters())

    def turn(batch):
        index, (inputs, targets) = batch
        nn.functional.mse_loss(model(inputs), targets).backward()
        for optimizer in (often, seldom) if index % 3 == 2 else (often,):
            optimizer.step()
            optimizer.zero_grad()

    return train(model, [often, seldom], shuffled(), turn, wrap=enumerate)


def closure_and_layouts():
    model = nn.Conv2d(2, 3, 2).to(torch.bfloat16, memory_format=torch.channels_last)
    phase = torch.ones(3, dtype=torch.complex64, requires_grad=True)
    optimizer = torch.optim.Adam([*model.parameters(), phase], lr=0.01)

    def turn(batch):
        def closure():
            optimizer.zero_grad()
            (model(batch[0].view(4, 2, 2, 2).bfloat16()).flatten(1).float() * phase).abs().sum().backward()

        optimizer.step(closure)

    return {**train(model, [optimizer], shuffled(), turn), "phase": torch.view_as_real(phase)}


def buffers_that_are_not_persistent():
    model = small_model()
    for name, size in (("small", 1), ("large", 20000), ("replaced", 20000)):
        model.register_buffer(name, torch.ones(size), persistent=False)
    model.register_forward_hook(
        lambda _, __, output: output * (model.small[0] + model.large[0] + model.replaced[0])
    )

    def decay(model):
        model.small.data.mul_(0.9)
        model.large.mul_(0.9)
        model.replaced = model.replaced * 0.9

    return usual(shuffled(), model=model, before=decay)


def gradients_that_are_never_zeroed():
    model = small_model()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def turn(batch):
        nn.functional.mse_loss(model(batch[0]), batch[1]).backward()
        optimizer.step()

    return train(model, [optimizer], shuffled(), turn)


def persistent_workers():
    data = torch.utils.data.TensorDataset(torch.randn(24, 8), torch.randn(24, 1))
    return usual(DataLoader(data, 4, shuffle=True, num_workers=1, persistent_workers=True))


torch.set_num_threads(1)
for recipe in sys.argv[1:]:
    outcome = Path(f"{recipe}.json")
    if outcome.exists():
        heeler.keep()  # So that each recipe's call has the same number in every attempt.
        continue
    results = {}
    for is_calm in (True, False):
        seed(0)
        results["calm" if is_calm else "killed"] = digests_of(globals()[recipe]())
    outcome.write_text(json.dumps(results))
