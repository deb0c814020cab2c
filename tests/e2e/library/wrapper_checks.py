"""Checks of TimeoutWrapper, in one process because importing torch is slow. Prints each one passed."""

import copy
import gc
import io
import signal
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.nn.parallel import DistributedDataParallel

import heeler

INPUT = torch.ones(2, 3)
signals = []  # Not an Event: a handler that sets one deadlocks if the main thread holds its lock.


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.rand(3))
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
        self.register_buffer("scratch", torch.zeros(1), persistent=False)
        self.width = 3

    def forward(self, x, shift=0):
        return self.body(x) * self.scale + shift

    def describe(self):
        return f"width {self.width}"


def wrap(model, timeout=1000):
    return heeler.torch.TimeoutWrapper(model, timeout=timeout, signal=signal.SIGUSR1)


def await_signal(model):
    while not signals:
        time.sleep(0.01)
    model.stop_timeout()
    assert_quiet(settle=True)


def assert_quiet(seconds=0.3, settle=False):
    if settle:  # One may have been sent just before the stop.
        time.sleep(0.05)
        signals.clear()
    time.sleep(seconds)
    assert not signals


def check_the_first_forward_arms_it():
    model = wrap(Model(), 0.05)
    assert_quiet()
    model(INPUT)
    await_signal(model)
    model(INPUT)
    assert_quiet()


def check_forwards_keep_it_quiet_and_so_does_dropping_it():
    model = wrap(Model(), 1.5)
    average = copy.deepcopy(model)
    average(INPUT)
    for _ in range(40):
        model(INPUT)
        time.sleep(0.05)
    del model, average
    assert_quiet(2)


def check_attributes_pass_through():
    inner = Model()
    model = wrap(inner)
    model.width = 4
    model.extra = nn.Linear(1, 1)
    assert (model.describe(), model.body, inner.extra) == ("width 4", inner.body, model.extra)
    assert model.wrapped is model.module is inner
    assert not hasattr(model, "missing") and "describe" in dir(model)
    assert model.eval() is model and not inner.training and not model.training
    assert torch.equal(model(INPUT, shift=1), inner(INPUT, shift=1))
    nn.Sequential(model).double().train()
    assert inner.training and inner.scale.dtype == inner.body[0].weight.dtype == torch.float64


def check_checkpoint_keys_stay():
    for place in (lambda model: model, lambda model: nn.Sequential(nn.Linear(3, 3), model)):
        plain, wrapped = place(Model()), place(wrap(Model()))
        saved = plain.state_dict()
        assert list(wrapped.state_dict()) == list(saved) == list(get_model_state_dict(wrapped))
        assert wrapped.state_dict()._metadata == saved._metadata
        assert list(dict(wrapped.named_parameters())) == list(dict(plain.named_parameters()))
        wrapped.load_state_dict(saved)
        assert torch.equal(wrapped(INPUT), plain(INPUT))
        set_model_state_dict(wrapped, saved)
        wrong = {key + "x": value for key, value in saved.items()}
        assert wrapped.load_state_dict(wrong, strict=False) == plain.load_state_dict(wrong, strict=False)


def check_copies_are_whole_and_start_unarmed():
    def pickled(model):
        stream = io.BytesIO()
        torch.save(model, stream)
        return torch.load(io.BytesIO(stream.getvalue()), weights_only=False)

    for duplicate in (copy.deepcopy, pickled):
        model = wrap(Model(), 0.1)
        expected = model(INPUT)
        twin = duplicate(model)
        model.stop_timeout()
        assert_quiet(settle=True)
        assert twin.scale is twin.wrapped.scale is next(twin.parameters()) is not model.scale
        assert torch.equal(twin(INPUT), expected)
        await_signal(twin)


def check_it_works_inside_and_around_ddp():
    dist.init_process_group(
        "gloo", store=dist.HashStore(), rank=0, world_size=1, timeout=heeler.collective_timeout()
    )
    keys = list(DistributedDataParallel(Model()).state_dict())
    for model in (DistributedDataParallel(wrap(Model(), 0.1)), wrap(DistributedDataParallel(Model()), 0.1)):
        for _ in range(2):
            model(INPUT).sum().backward()
        assert list(model.state_dict()) == keys
        assert all(parameter.grad is not None for parameter in model.parameters())
        with model.no_sync():
            assert model.module.width == 3
        await_signal(model if hasattr(model, "stop_timeout") else model.module)
    dist.destroy_process_group()


def check_it_compiles_without_a_graph_break():
    for place in (lambda model: model, nn.Sequential):
        model = wrap(Model(), 0.1)
        compiled = torch.compile(place(model), fullgraph=True, backend="aot_eager")
        compiled(INPUT).sum().backward()
        await_signal(model)
        with torch.compiler.set_stance("fail_on_recompile"):
            assert torch.allclose(compiled(INPUT), model.wrapped(INPUT))
    model = wrap(torch.compile(Model(), fullgraph=True, backend="eager"), 0.1)
    model(INPUT)
    await_signal(model)


def check_beats_and_sections_work_in_compiled_code():
    @heeler.section("inner", 1000)
    def inner(x):
        return x.cos()

    def step(x, number, sleep):
        x = x.sin()
        heeler.beat(number)
        dog.beat()
        with heeler.section("step", 0.05 if sleep else 1000):
            x = inner(x)
            time.sleep(sleep)
        return x + 1

    compiled = torch.compile(step, backend="eager")
    with heeler.Watchdog(1000) as dog:
        for number in range(3):
            assert torch.equal(compiled(INPUT, number, 0), INPUT.sin().cos() + 1)
        try:
            compiled(INPUT, 3, 1000)
        except heeler.Timeout as error:
            assert error.section == "step"


signal.signal(signal.SIGUSR1, lambda number, frame: signals.append(number))
for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        gc.collect()
        print(name, flush=True)
