"""TimeoutWrapper with DDP on several ranks."""

import signal
import threading

import pytest

import heeler
from heeler.testing import Failure, distributed, wait_until

pytestmark = pytest.mark.torch
SIGNALS = []


def make_model(place, **options):
    import torch
    from torch.nn.parallel import DistributedDataParallel

    linear = torch.nn.Linear(1, 1)
    if place == "around":
        model = wrapper = heeler.torch.TimeoutWrapper(DistributedDataParallel(linear), **options)
    else:
        wrapper = heeler.torch.TimeoutWrapper(linear, **options)
        model = DistributedDataParallel(wrapper)
    return model, wrapper


def step(model, value):
    import torch

    model.zero_grad()
    model(torch.tensor([float(value)])).backward()
    return model.module.weight.grad.item()


@pytest.mark.parametrize("place", ["around", "inside"])
@distributed
def test_gradients_are_averaged_and_keys_stay(world, place):
    model, wrapper = make_model(place, timeout=1000)
    assert [step(model, scale * world.rank) for scale in (3, 6)] == pytest.approx([3, 6])
    with model.no_sync():
        assert step(model, world.rank) == world.rank
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
    wrapper.stop_timeout()


@pytest.mark.parametrize("place", ["around", "inside"])
@distributed(world_size=2)
def test_only_a_rank_that_leaves_it_armed_is_signalled(world, place):
    signal.signal(signal.SIGUSR1, lambda number, frame: SIGNALS.append(number))
    model, wrapper = make_model(place, timeout=0.1, signal=signal.SIGUSR1)
    if world.rank == 0:
        wrapper.stop_timeout()
    step(model, 1)
    assert wait_until(lambda: SIGNALS, rank=1)[0] == signal.SIGUSR1
    assert world.rank == 1 or not SIGNALS
    wrapper.stop_timeout()


def test_it_ends_a_rank_whose_peer_never_joins_the_backward_pass():
    @distributed(world_size=2)
    def test(world):
        model, _ = make_model("around", timeout=0.3 if world.rank == 0 else 1000, signal=signal.SIGTERM)
        if world.rank == 1:
            threading.Event().wait()
        step(model, 1)

    with pytest.raises(Failure) as caught:
        test()
    assert caught.value.report["exit_code"] != 0 and not str(caught.value).startswith("timed out")
    assert "TimeoutWrapper saw no forward pass" in caught.value.output[0]
    assert "backward" in caught.value.output[0] and "TimeoutWrapper" not in caught.value.output[1]
