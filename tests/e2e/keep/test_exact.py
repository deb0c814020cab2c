"""A torch job that is killed again and again ends with the same bits as a calm one."""

import json

import pytest
from keep.exactness import JOBS, QUIET, assert_exact

pytestmark = pytest.mark.torch
KILLS = [[0, "step", 3], [1, "copy", 7], [1, "epoch", 12], [0, "accumulation", 15], [1, "stepped", 19]]
RECIPES = [
    *("own_generator", "workers", "enumerated_workers", "persistent_workers", "stateful_loader"),
    *(
        "writes_through_data",
        "writes_in_place",
        "writes_through_alias",
        "writes_sparsely_through_aliases",
        "two_optimizers",
        "closure_and_layouts",
        "buffers_that_are_not_persistent",
        "gradients_that_are_never_zeroed",
    ),
]


@pytest.mark.parametrize(
    ("kind", "ranks"),
    [
        ("ddp", 3),
        ("fsdp2", 2),
        *(
            pytest.param(*case, marks=pytest.mark.heavy)
            for case in [("ddp", 2), ("ddp", 4), ("fsdp2", 3), ("fsdp2", 4)]
        ),
    ],
)
def test_parallel_jobs(lab, kind, ranks):
    command = "--warm", "--nproc-per-node", ranks, JOBS / "parallel.py", kind
    assert_exact(lab, lab.start, KILLS, *command, ranks=ranks, steps=20)


def test_recipes(lab):
    job = lab.run("--warm", "--keep-every", 1, "--max-restarts", 99, JOBS / "recipes.py", *RECIPES, env=QUIET)
    assert job.code == 0, job
    resumptions = iter(attempt["resumed"] for attempt in job.report["attempts"][1:])
    for recipe in RECIPES:
        results = json.loads((lab.folder / f"{recipe}.json").read_text())
        assert results["killed"] == results["calm"], recipe
        for resumed in (next(resumptions), next(resumptions)):
            assert resumed["exact"] == (recipe != "persistent_workers"), (recipe, resumed)
            assert resumed["exact"] or "persistent workers" in resumed["reason"]
    # The first recipe has 18 batches of 4 samples, and loads none that it skips.
    assert int((lab.folder / "loads").read_text()) == 4 * (18 - job.report["attempts"][2]["resumed"]["step"])
    assert "not being kept" not in job.stderr


def test_only_tensors_with_an_alias_are_copied_at_once(lab):
    source = """
        import torch, heeler
        from heeler._hooks.keep import kept as keeping

        torch.distributed.init_process_group("gloo")
        layer = torch.nn.Linear(4, 4)
        model = torch.nn.parallel.DistributedDataParallel(layer)
        optimizer = torch.optim.Adam(model.parameters())
        for step in heeler.keep(model, optimizer).loop(range(7)):
            if step > 1:
                leaves = keeping._keeper._copying._watch._leaves
                print(*(leaf.name for leaf in leaves if leaf.manner.is_weight and not leaf.watched))
            alias = layer.bias.data if step == 3 else None
            optimizer.zero_grad()
            loss = model(torch.ones(4)).sum()
            loss.backward()
            optimizer.step()
    """
    job = lab.run("--keep-every", 1, lab.write("train.py", source))
    assert job.stdout.splitlines() == ["", "", "model.bias", "", ""], job


RESIZED = """
    import os, signal, sys, torch, torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    import heeler

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model, extra = torch.nn.Linear(4, 4), {}
    model.register_buffer("ranks", torch.tensor(dist.get_world_size()), persistent=False)
    if sys.argv[1] == "shards":
        fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    else:
        model = torch.nn.parallel.DistributedDataParallel(model)
    if sys.argv[1] == "table":
        extra["table"] = torch.full((100_000,), float(dist.get_rank()))
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.arange(96.0).view(24, 4)
    loader = torch.utils.data.DataLoader(data, sampler=torch.utils.data.DistributedSampler(data))
    kept = heeler.keep(model, optimizer, extra)
    for index, batch in kept.loop(enumerate(loader)):
        if dist.get_rank() == 0 and sys.argv[1] == "replicas":
            os.write(1, f"{kept.step} {index} {next(model.parameters()).detach().sum()}\\n".encode())
        if kept.step == 9 and not kept.resumed:
            signal.raise_signal(signal.SIGKILL)
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    assert next(model.buffers()) == dist.get_world_size()
    dist.destroy_process_group()
"""


def resized(lab, kind):
    options = "--warm", "--keep-every", 1, "--keep-dir", "kept"
    train = lab.write("train.py", RESIZED)
    return [lab.run(*options, "--nproc-per-node", ranks, train, kind) for ranks in (2, 1)]


def test_replicated_state_carries_over_to_another_number_of_ranks(lab):
    first, second = resized(lab, "replicas")
    resumed = second.report["attempts"][0]["resumed"]
    assert (second.code, resumed["exact"]) == (0, False), second
    assert "the number of ranks changed from 2 to 1" in resumed["reason"]
    step = resumed["step"]
    weights = first.stdout.splitlines()[step].split()[2]
    assert second.stdout.splitlines()[0] == f"{step} {2 * step} {weights}"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("kind", "reason"),
    [("shards", "model.weight is in shards"), ("table", "dict.table differs from rank to rank")],
)
def test_state_that_differs_by_rank_is_refused_and_stays_whole(lab, kind, reason):
    _, second = resized(lab, kind)
    assert second.code != 0 and reason in second.stderr, second
    third = lab.run("--keep-dir", "kept", "--nproc-per-node", 2, "train.py", kind)
    assert third.code == 0 and third.report["attempts"][0]["resumed"]["exact"], third
