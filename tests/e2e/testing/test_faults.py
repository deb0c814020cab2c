"""`faults=`, with the grammar of --inject."""

import os
import re
import threading
import time
from datetime import timedelta

import pytest

import heeler
from heeler.testing import (
    ErrorKind,
    Failure,
    distributed,
    error_kind,
    wait_until_owners_and_forks,
    wait_until_rank_failed,
)


def failure_of(test, **settings):
    with pytest.raises(Failure) as caught:
        distributed(backend=None, **settings)(test)()
    return caught.value


def take_steps():
    for step in range(1, 4):
        print(step)
        heeler.beat(step)


@pytest.mark.parametrize("kind", ["kill", "segv", "exit", "raise"])
def test_the_rest_outlive_a_fatal_fault(kind, tmp_path):
    @distributed(backend=None, world_size=2, clean_shutdown=False, faults=f"{kind}:rank=1,step=2")
    def test(world):
        take_steps()
        wait_until_rank_failed(1, "has died")
        (tmp_path / world.name).touch()

    test()
    assert os.listdir(tmp_path) == ["worker0"]


@distributed(backend=None, clean_shutdown=False, fork=False, faults="kill:rank=1,step=2;hang:rank=2,step=3")
def test_faults_reach_new_interpreters(world):
    take_steps()
    assert world.rank == 0 and wait_until_rank_failed(1) == "rank 1 has died"


def test_a_fatal_fault_fails_a_test_that_expects_none():
    failure = failure_of(take_steps, faults=["exit:rank=2,step=2,code=7"])
    assert [culprit.rank for culprit in failure.culprits] == [2] and failure.output[2] == "1\n2\n"
    assert "--- faults\nexit:rank=2,step=2,code=7 fired on rank 2\nIf a rank is meant to die" in str(failure)


@pytest.mark.parametrize("spec", ["hang:rank=1+2,step=2", "spin:rank=1+2,step=2", "stop:rank=1+2,step=2"])
def test_frozen_ranks_end_with_the_rest(spec, tmp_path):
    @distributed(backend=None, clean_shutdown=False, faults=spec)
    def test(world):
        take_steps()
        (tmp_path / world.name).touch()

    test()
    assert os.listdir(tmp_path) == ["worker0"]


def test_a_hang_is_otherwise_a_failure():
    failure = failure_of(take_steps, faults="hang:rank=1,step=2", timeout=1)
    assert str(failure).startswith("timed out after 1 s: rank 1 is stuck at test_faults.py:")
    assert "hang:rank=1,step=2 fired on rank 1" in str(failure)


@distributed(backend=None, world_size=1, faults="hang:section=load")
def test_a_rank_can_recover_from_a_hang():
    with pytest.raises(heeler.Timeout), heeler.section("load", 0.2):
        pass


@distributed(backend=None, world_size=2, faults="slow:rank=1,step=2,by=7s")
def test_a_slow_rank(world):
    pauses = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "sleep", pauses.append)
        take_steps()
    assert pauses == [7, 7] * world.rank


@pytest.mark.parametrize("kind", ["kill", "raise"])
def test_a_fault_at_a_time(kind):
    failure = failure_of(lambda: threading.Event().wait(), faults=f"{kind}:rank=1,time=200ms")
    assert [culprit.rank for culprit in failure.culprits] == [1]
    assert failure.report["faults"][0]["fired"]


def test_a_failure_has_the_seed_that_repeats_it():
    def test(world):
        take_steps()
        wait_until_rank_failed(1 - world.rank)
        raise LookupError

    def drawn(spec):
        failure = failure_of(test, world_size=2, faults=spec, clean_shutdown=False)
        assert isinstance(failure, LookupError)
        return re.search(
            r"^(\S+) fired on rank \d \(drawn from .* seed=(\d+)\)$", str(failure), re.M
        ).groups()

    fault, seed = drawn("random:step=1-3")
    assert drawn(f"random:step=1-3,seed={seed}") == (fault, seed)


@pytest.mark.parametrize("clean_shutdown", [True, False])
@pytest.mark.parametrize("spec", ["kill:rank=1,step=4", "hang:rank=1,section=absent", "fail:op=barrier"])
def test_a_fault_that_never_fired_fails_the_test(spec, clean_shutdown):
    failure = failure_of(take_steps, faults=["slow:step=1,by=1ms", spec], clean_shutdown=clean_shutdown)
    assert str(failure).startswith(f"a fault never fired: {spec}\n")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("kil:step=1", "'kil' is not a kind of fault"),
        ("kill:rank=3,step=1", "there is no rank 3"),
        ("kill:rank=1", "say when"),
        ("fail:op=reduce_all", "'reduce_all' is not"),
    ],
)
def test_a_bad_spec_is_refused_before_anything_starts(spec, words, tmp_path):
    failure = failure_of((tmp_path / "ran").touch, faults=spec)
    assert isinstance(failure, ValueError) and str(failure).startswith(f"bad fault '{spec}': ")
    assert words in str(failure) and not os.listdir(tmp_path)


@pytest.mark.torch
@distributed(faults=["fail:op=all_reduce,count=2", "fail:op=send+recv,rank=0+1"])
def test_collectives_and_transfers_fail_at_first(world):
    import torch
    import torch.distributed as dist

    value = torch.ones(1)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="injected by heeler: fail:op=all_reduce"):
            dist.all_reduce(value)
    dist.all_reduce(value)
    assert value.item() == 3
    if world.rank < 2:
        transfer = (dist.send, dist.recv)[world.rank]
        value += 10 * world.rank
        with pytest.raises(RuntimeError, match="injected by heeler: fail:op=send"):
            transfer(value, 1 - world.rank)
        transfer(value, 1 - world.rank)
        assert value.item() == 3


@pytest.mark.torch
@distributed(world_size=2, clean_shutdown=False, faults="stop:rank=1,step=1")
def test_a_frozen_peer_is_a_timeout():
    import torch
    import torch.distributed as dist

    heeler.beat()
    with pytest.raises(RuntimeError) as caught:
        dist.all_reduce(torch.ones(1), async_op=True).wait(timedelta(seconds=0.05))
    assert error_kind(caught.value) is ErrorKind.TIMEOUT


@pytest.mark.torch
@distributed(world_size=2, faults="delay:op=all_reduce,rank=1,by=7s")
def test_ddps_own_all_reduce_is_delayed(world):
    import torch

    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    pauses = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "sleep", pauses.append)
        model(torch.tensor([2.0 * world.rank])).backward()
    assert pauses == [7] * world.rank and model.module.weight.grad.item() == 1


@pytest.mark.torch
@distributed(world_size=2, backend=None, rpc=True, faults=["fail:op=rpc,rank=0", "fail:count=2,rank=0"])
def test_rpc_calls_and_retryable_messages_fail(world):
    from torch.distributed import rpc

    agent = type(rpc.api._get_current_rpc_agent()).__name__
    assert agent == ("FaultyTensorPipeAgent", "TensorPipeAgent")[world.rank]
    if world.rank == 0:
        with pytest.raises(RuntimeError, match="injected by heeler: fail:op=rpc"):
            rpc.rpc_sync("worker1", max, (1, 2))
        assert rpc.rpc_sync("worker1", max, (1, 2)) == 2
        assert rpc.remote("worker1", max, (3, 4)).to_here() == 4
        wait_until_owners_and_forks(0, 0, rank=1)  # The deletion fails twice, and is sent again.


@pytest.mark.torch
@distributed(world_size=2, backend=None, rpc=True, clean_shutdown=False, faults="kill:rank=1,step=1")
def test_rpc_sees_a_killed_rank():
    heeler.beat()
    assert error_kind(wait_until_rank_failed(1)) is ErrorKind.PEER_SHUT_DOWN
