"""What is read of an optimizer on a GPU. The stand-in runs no kernels, so values are copied from the host."""

import textwrap

import pytest
from hooks.evidence import COUNTERS

pytestmark = pytest.mark.torch


def test_counts_and_parameters_are_read_with_no_wait_and_not_in_a_capture(lab):
    source = """
        import ctypes, time, torch

        def occupy_gpu():
            '''For longer than the test's patience, so that any wait fails it.'''
            ctypes.CDLL("libcuda.so.1").standin_launch(3_600_000, 0)

        class Idle(torch.optim.Optimizer):
            def step(self):
                pass

        def resumed(count):
            optimizer = Idle([weight], {"capturable": True})
            optimizer.load_state_dict({**optimizer.state_dict(), "state": {0: {"step": count}}})
            return optimizer

        def until(action, condition):
            deadline = time.monotonic() + 30
            while not condition():
                assert time.monotonic() < deadline
                action()
                time.sleep(0.01)

        weight = torch.nn.Parameter(torch.ones(100_000).cuda())
        weight.grad = torch.zeros(100_000).cuda()
        finite, spoilt = torch.ones(1).cuda(), torch.full([1], float("nan")).cuda()
        counts = [torch.tensor(count).cuda() for count in (40.0, 9000.0)]
        optimizer = resumed(counts[0])
        batches = iter(torch.utils.data.DataLoader(range(10**6)))
        until(batches.__next__, lambda: counters()["step_number"] == 40)
        optimizer.step()
        assert counters()["step_number"] == 41
        if not (child := os.fork()):  # As a loader's worker is, while a look is under way.
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

        weight.data[-1:].copy_(spoilt)
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            end = time.monotonic() + 1.2
            until(optimizer.step, lambda: time.monotonic() > end)
        assert not counters()["nonfinite"]
        until(optimizer.step, lambda: counters()["nonfinite"])
        weight.data[-1:].copy_(finite)
        until(optimizer.step, lambda: not counters()["nonfinite"])
        assert counters()["step_number"] == 40 + counters()["steps"]

        if os.environ["RANK"] == "0":
            weight.data[:1].copy_(spoilt)
        else:
            occupy_gpu()
            resumed(counts[1]).step()
            assert counters()["step_number"] < 9000
            os._exit(0)
        """
    script = lab.write("script.py", COUNTERS + textwrap.dedent(source))
    reader = lab.write("reader.py", COUNTERS + "print(os.environ['RANK'] * bool(counters()['nonfinite']))")
    job = lab.run("--nproc-per-node", 2, "--no-python", "sh", "-c", f"python {script} && python {reader}")
    assert (job.code, job.stdout.split()) == (0, ["0"]), job
    assert "a hook" not in job.stderr
