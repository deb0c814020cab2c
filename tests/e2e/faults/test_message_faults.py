"""Faults in collectives, sends, receives and RPC. Each job tries many, as torch loads slowly."""

import pytest
from harness import marked_lines

pytestmark = pytest.mark.torch


def run(lab, script, *specs):
    injected = [word for spec in specs for word in ("--inject", spec)]
    return lab.run("--nproc-per-node", 2, "--preload", "torch", *injected, lab.write("job.py", script))


def test_each_operation_fails_its_first_calls_and_then_gives_the_right_result(lab):
    script = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank = dist.get_rank()
        def mine(): return torch.tensor([rank + 1.0])
        def pair(): return [torch.zeros(1), torch.zeros(1)]
        def after(result, call): call(result); return torch.cat(result) if type(result) is list else result
        def transfer(t): dist.send(t, 1) if rank == 0 else dist.recv(t, 0)
        def exchange(t): dist.all_to_all_single(t, mine().repeat(2))
        first = rank == 0
        cases = {
            "all_reduce": (lambda: after(mine(), lambda t: dist.all_reduce(t, dist.ReduceOp.MAX)), [2]),
            "all_gather": (lambda: after(pair(), lambda ts: dist.all_gather(ts, mine())), [1, 2]),
            "all_to_all": (lambda: after(torch.zeros(2), exchange), [1, 2]),
            "barrier": (lambda: after(torch.zeros(1), lambda t: dist.barrier()), [0]),
            "broadcast": (lambda: after(mine(), lambda t: dist.broadcast(t, 1, async_op=True).wait()), [2]),
            "gather": (lambda: after(pair(), lambda ts: dist.gather(mine(), ts if first else None)),
                       [1, 2] if first else [0, 0]),
            "reduce": (lambda: after(mine(), lambda t: dist.reduce(t, 0)) * first, [3 * first]),
            "reduce_scatter": (lambda: after(mine(), lambda t: dist.reduce_scatter(t, [mine()] * 2)), [3]),
            "scatter": (lambda: after(mine(), lambda t: dist.scatter(t, pair() if first else None)), [0]),
            "transfer": (lambda: after(mine(), transfer), [1]),
        }
        pauses = []
        time.sleep = pauses.append
        for name, (call, expected) in cases.items():
            failures = 0
            while True:
                try:
                    assert call().tolist() == expected, name
                    break
                except RuntimeError as error:
                    assert str(error).startswith("injected by heeler: fail:"), error
                    failures += 1
            assert failures == (2 if rank == 1 or name == "transfer" else 0), (name, failures)
        assert pauses == ([0.25] * 9 if first else []), pauses
        dist.destroy_process_group()
    """
    collectives = "all_reduce all_gather all_to_all barrier broadcast gather reduce reduce_scatter scatter"
    specs = [f"fail:op={name},count=2,rank=1" for name in collectives.split()]
    job = run(lab, script, *specs, "fail:op=send+recv,count=2", "delay:op=collective,by=250ms,rank=0")
    assert job.code == 0, job
    assert all(fault["fired"] for fault in job.report["faults"])


def test_ddps_own_all_reduce_fails_after_an_optimizer_step(lab):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(1, 9):
            print(f"{dist.get_rank()}:{step}\\n", end="")
            model(torch.ones(2)).sum().backward()  # <- culprit
            optimizer.step()
    """
    job = run(lab, script, "fail:op=all_reduce,rank=1,step=3")
    assert [line for line in job.stdout.split() if line[0] == "1"][-1] == "1:4", job
    (culprit,) = job.incidents[0]["culprits"]
    assert (culprit["rank"], {culprit["line"]}) == (1, marked_lines(lab.folder / "job.py"))
    assert culprit["error"] == "RuntimeError: injected by heeler: fail:op=all_reduce,rank=1,step=3"


def test_rpc_calls_and_internal_messages(lab):
    script = """
        import os, time, pytest, torch
        from torch.distributed import rpc
        rank = int(os.environ["RANK"])
        rpc.init_rpc(f"worker{rank}", rank=rank, world_size=2)
        agent = type(rpc.api._get_current_rpc_agent()).__name__
        assert agent == ("FaultyTensorPipeAgent" if rank == 0 else "TensorPipeAgent")
        if rank == 0:
            future = rpc.rpc_async("worker1", max, (1, 2))
            with pytest.raises(RuntimeError, match="injected by heeler: fail:op=rpc"):
                future.wait()
            assert rpc.rpc_sync("worker1", max, (1, 2)) == 2
            with pytest.raises(RuntimeError, match="injected by heeler: fail:op=remote"):
                rpc.remote("worker1", max, (1, 2))
            # Its deletion fails twice, and is sent again.
            assert rpc.remote("worker1", max, (3, 4)).to_here() == 4
            with pytest.raises(RuntimeError, match="RPC ran for more than"):
                rpc.rpc_sync("worker1", torch.add, (torch.ones(1), 1), timeout=0.01)
        rpc.shutdown()
    """
    specs = ["fail:op=rpc", "fail:op=remote", "fail:count=2", "delay:op=SCRIPT_CALL,by=1s"]
    job = run(lab, script, *[f"{spec},rank=0" for spec in specs])
    assert job.code == 0, job
    assert all(fault["fired"] for fault in job.report["faults"])
