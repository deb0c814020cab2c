"""The harness with real gloo and RPC. torch is imported by the first test that runs, not at collection."""

import os
import threading
from datetime import timedelta

import pytest

from heeler.testing import (
    ErrorKind,
    Failure,
    _settings,
    configure,
    distributed,
    error_kind,
    find_event,
    wait_until,
    wait_until_owners_and_forks,
    wait_until_rank_failed,
    wait_until_rpc_drained,
)

pytestmark = pytest.mark.torch
KEPT = []
RELEASE = threading.Event()


@pytest.fixture(autouse=True, scope="module")
def import_torch():
    global torch, dist, rpc
    import torch
    import torch.distributed as dist
    from torch.distributed import rpc


def failure_of(test, **settings):
    with pytest.raises(Failure) as caught:
        distributed(**settings)(test)()
    return caught.value


def kind_of_error(function, *args, **kwargs):
    with pytest.raises(Exception) as caught:
        function(*args, **kwargs)
    print(caught.value)
    return error_kind(caught.value)


def wait_for_release():
    RELEASE.wait()


def release():
    RELEASE.set()
    return True


@distributed
def test_gloo_is_the_default(world):
    total = torch.tensor([world.rank], device=world.device)
    dist.all_reduce(total)
    assert (dist.get_backend(), dist.get_rank(), total.item()) == ("gloo", world.rank, 3)
    assert torch.initial_seed() == world.rank


def test_the_peers_of_a_failed_rank_are_not_blamed():
    def test(world):
        dist.barrier()
        assert world.rank != 2
        dist.barrier()

    failure = failure_of(test)
    assert [culprit.rank for culprit in failure.culprits] == [2]
    assert str(failure).count("Traceback") == 1


def test_a_proven_deadlock_does_not_wait_for_the_limit():
    def test(world):
        if world.rank != 1:
            dist.all_reduce(torch.ones(1))

    failure = failure_of(test, timeout=300)
    (incident,) = failure.report["incidents"]
    assert incident["proven"] and [culprit.rank for culprit in failure.culprits] == [1]
    assert str(failure).startswith("hang: rank 1 ")


@distributed(clean_shutdown=False)
def test_gloos_errors(world):
    brief = timedelta(seconds=0.2)
    groups = [dist.new_group() for _ in range(3)]
    store = dist.distributed_c10d._get_default_store()
    dist.barrier()
    if world.rank == 0:
        assert kind_of_error(dist.irecv(torch.ones(1), 1, groups[0]).wait, brief) is ErrorKind.TIMEOUT
        assert kind_of_error(dist.monitored_barrier, groups[1], brief) is ErrorKind.TIMEOUT
        assert kind_of_error(store.wait, ["absent"], brief) is ErrorKind.TIMEOUT
        assert kind_of_error(dist.broadcast, torch.ones(1), 7) is ErrorKind.OTHER
        store.set("leave", "")
        wait_until_rank_failed(2)
        assert kind_of_error(dist.recv, torch.ones(1), 2) is ErrorKind.PEER_SHUT_DOWN
        assert kind_of_error(dist.barrier, groups[2]) is ErrorKind.PEER_SHUT_DOWN
    elif world.rank == 1:
        wait_until_rank_failed(2, timeout=None)
    else:
        store.wait(["leave"])
        os._exit(1)


@distributed(world_size=2, backend=None, rpc=True, clean_shutdown=False, rpc_options={"rpc_timeout": 77})
def test_rpcs_errors(world):
    assert rpc.get_rpc_timeout() == 77 and not dist.is_initialized()
    if world.rank == 1:
        threading.Event().wait()
    assert kind_of_error(rpc.rpc_sync, "worker1", int, ("x",)) is ErrorKind.OTHER
    assert kind_of_error(rpc.rpc_sync, "worker1", wait_for_release, timeout=0.1) is ErrorKind.TIMEOUT
    late = rpc.remote("worker1", wait_for_release, timeout=0.1)
    assert kind_of_error(late._get_future().wait) is ErrorKind.TIMEOUT
    assert kind_of_error(late.to_here, 0.1) is ErrorKind.TIMEOUT
    with pytest.raises(TimeoutError, match="the last value was 'rank 1 is running'"):
        wait_until_rank_failed(1, timeout=0.05)
    assert kind_of_error(rpc.rpc_sync, "worker1", os._exit, (1,)) is ErrorKind.PEER_SHUT_DOWN
    assert error_kind(wait_until_rank_failed(1, "tensorpipe")) is ErrorKind.PEER_SHUT_DOWN


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)", "timeout"),
        ("ncclRemoteError: A call failed possibly due to a network error", "peer_shut_down"),
        ("NCCL communicator was aborted on rank 1.", "peer_shut_down"),
        ("ncclInvalidUsage: This usually reflects invalid usage of NCCL library.", "other"),
        ("TimeoutError: The read operation timed out", "other"),
        ("AssertionError: assert 'RPC ran for more than' in ''", "other"),
    ],
)
def test_texts_that_need_a_gpu_or_are_not_a_backends(text, kind):
    assert error_kind(text) == kind


@distributed(rpc=True)
def test_rpc_beside_gloo(world):
    assert rpc.get_worker_info().name == world.name == f"worker{world.rank}"
    if world.rank == 0:
        reference = rpc.remote("worker1", wait_for_release)
        with pytest.raises(TimeoutError, match="'users': 1"):
            wait_until_rpc_drained(timeout=0.05)
        wait_until(release, rank=1)
        wait_until_rpc_drained()
        wait_until_owners_and_forks(1, 1, rank=1)
        with pytest.raises(TimeoutError, match=r"on rank 1; the last value was {'owners': 1, 'forks': 1}"):
            wait_until_owners_and_forks(2, 2, 1, timeout=0.05)
        del reference
        wait_until_owners_and_forks(0, 0, rank=1)
        local = rpc.remote("worker2", torch.ones, ([2],))  # Released when the test returns.
        assert local.to_here().sum() == 2
    dist.barrier()


def test_a_leaked_remote_reference_fails_the_test():
    def test(world):
        if world.rank == 0:
            KEPT.append(rpc.remote("worker1", int))

    settings = {"world_size": 2, "backend": None, "rpc": True}
    assert str(failure_of(test, **settings)).startswith(
        "the test leaked remote references: worker1 owns 1, with 1 fork, still held on rank 0\n"
    )
    distributed(check_leaks=False, **settings)(test)()


def test_a_tests_options_are_merged_with_the_suites(monkeypatch):
    monkeypatch.setattr(_settings, "_suite", _settings.Settings())
    configure(
        world_size=1,
        rpc=True,
        rpc_options={"rpc_timeout": 11, "num_worker_threads": 2},
        backend_options={"timeout": timedelta(seconds=33)},
    )

    @distributed(rpc_options={"rpc_timeout": 22})
    def test():
        assert rpc.get_rpc_timeout() == 22
        assert rpc.api._get_current_rpc_agent().get_debug_info()["agent.thread_pool_size"] == "2"
        assert dist.group.WORLD._get_backend(torch.device("cpu")).options._timeout.seconds == 33

    test()


def test_bad_options_name_their_cause():
    assert "'tiemout'" in str(failure_of(print, world_size=1, backend_options={"tiemout": 1}))
    assert "'threads'" in str(failure_of(print, world_size=1, rpc=True, rpc_options={"threads": 1}))
    assert "glo" in str(failure_of(print, world_size=1, backend="glo"))


def test_what_torch_lacks_is_a_reason_to_skip(monkeypatch):
    with pytest.raises(pytest.skip.Exception, match=r"no nccl backend|a GPU for each of 999"):
        distributed(999, "nccl")(print)()
    monkeypatch.delattr(torch._C, "_c10d_init")
    with pytest.raises(pytest.skip.Exception, match="this build of torch has no distributed support"):
        distributed(print)()


def test_ranks_can_use_threads_after_the_runner_has(monkeypatch):
    def multiply():
        weights = torch.ones(1 << 20, requires_grad=True)
        (weights * 2).sum().backward()
        assert torch.get_num_threads() == 2 and weights.grad.sum() == 2 << 20

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    torch.set_num_threads(2)
    multiply()
    distributed(world_size=1, backend=None)(multiply)()


def test_finding_a_profiler_event():
    @distributed(world_size=1)
    def test():
        with torch.autograd.profiler.profile() as profile:
            dist.all_reduce(torch.ones(1))
        assert find_event(profile, "all_red").name == "gloo:all_reduce"
        assert find_event(profile.function_events, "ones").name == "aten::ones"
        assert find_event(profile.key_averages(), "ones").key == "aten::ones"
        with pytest.raises(LookupError, match=r"'gloo:allreduce' in its name.*first: 'gloo:all_reduce', "):
            find_event(profile, "gloo:allreduce")
        with pytest.raises(LookupError, match="recorded nothing"):
            find_event([], "ones")

    test()
