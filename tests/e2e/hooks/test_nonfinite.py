"""The page is marked while the parameters are NaN or infinite."""

import textwrap

import pytest
from hooks.evidence import COUNTERS

pytestmark = pytest.mark.torch

PRELUDE = """
import time, torch, weakref
from math import inf, nan
from torch.nn import Parameter

def is_marked():
    return counters()["nonfinite"] != 0

def step_until(optimizer, condition):
    while not condition():
        optimizer.step()
        time.sleep(0.01)

def trained(*values):
    parameters = [Parameter(each) for each in values]
    for each in parameters:
        each.grad = torch.zeros_like(each)
    return parameters
"""


def test_what_is_marked_and_what_is_not(lab):
    source = """
        def is_marked_by(values, spoil=lambda *parameters: None):
            '''In a job that ends at once. The first step of a sound one clears the mark again.'''
            torch.optim.SGD(trained(torch.ones(1))).step()
            assert not is_marked()
            parameters = values if isinstance(values[0], Parameter) else trained(*values)
            optimizer, generator = torch.optim.SGD(parameters), torch.get_rng_state()
            optimizer.step()
            optimizer.zero_grad()
            with torch.no_grad():
                spoil(*parameters)
            optimizer, gone = None, weakref.ref(optimizer)
            assert gone() is None and torch.get_rng_state().equal(generator)
            return is_marked()

        for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
            most = torch.finfo(dtype).max
            assert not is_marked_by([torch.tensor([most, -most, 0, -inf], dtype=dtype)])
            assert is_marked_by([torch.tensor([-inf, 1, nan], dtype=dtype)])
            assert is_marked_by([torch.ones(101, dtype=dtype)], lambda p: p[-1].fill_(-inf))
        assert is_marked_by([torch.ones(3, 100_000).t()], lambda p: p[-1, -1].fill_(nan))
        assert not is_marked_by([torch.tensor([1] * 99 + [nan])])  # As padding may be.
        assert is_marked_by([torch.full([100], nan)])
        assert not is_marked_by([Parameter(torch.full([3], nan))])  # It is never used.
        assert not is_marked_by([torch.ones(1 << 20)], lambda p: p.untyped_storage().resize_(0))
        odd = [torch.tensor([1, nan, 1])[::2], torch.eye(2).to_sparse(), torch.ones(2, device="meta")]
        assert not is_marked_by([*odd, torch.ones(0)])

        torch.distributed.init_process_group("gloo")
        from torch.distributed.fsdp import fully_shard
        model = fully_shard(torch.nn.Linear(2, 2))
        model(torch.ones(2)).sum().backward()
        assert is_marked_by([*model.parameters()], lambda weight, bias: bias.to_local().fill_(nan))

        class Closing:
            def __del__(self):
                print("closed")
        class Mixed(torch.optim.SGD, Closing):
            pass
        Mixed(trained(torch.ones(1)))

        weight, mask = trained(torch.ones(2), torch.tensor([0, -inf]))
        optimizer, scaler = torch.optim.AdamW([weight, mask], fused=True), torch.amp.GradScaler("cpu")
        scaler.scale(weight.sum() * inf).backward()
        scaler.step(optimizer)
        optimizer.zero_grad()
        assert not is_marked()
        weight.data[0] = nan
        step_until(optimizer, is_marked)
        weight.data[0] = 1
        step_until(optimizer, lambda: not is_marked())
        weight.data[1] = inf
        """
    script = lab.write("script.py", COUNTERS + PRELUDE + textwrap.dedent(source))
    reader = lab.write("reader.py", COUNTERS + "print(counters()['nonfinite'] != 0)")
    job = lab.run("--no-python", "sh", "-c", f"python {script} && python {reader}")
    assert (job.code, job.stdout) == (0, "closed\nTrue\n"), job
    assert "a hook" not in job.stderr
