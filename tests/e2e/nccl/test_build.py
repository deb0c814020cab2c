"""The rest of heeler on this build of PyTorch: gloo, the store, the options and the doctor."""

import json
import os

import pytest
from harness import ROOT, marked_lines
from nccl.builds import RELEASE, VERSION

pytestmark = pytest.mark.torch

CASES = {case["name"]: case for case in json.loads((ROOT / "tests/e2e/cases/index.json").read_text())}
RECORDS_GLOO = RELEASE >= (2, 8)
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.skipif("TORCH_UNDER_TEST" not in os.environ, reason="`make torches` runs these")
@pytest.mark.parametrize(
    "name",
    [
        "blocked_read_behind_subgroups",
        "gather_inside_rank0_branch",
        "loader_worker_raises",
        "ring_receives_first",
        "store_key_waits_for_stuck_rank",
        "timeout_of_peers_hides_slow_rank",
    ],
)
def test_a_verdict_on_gloo_is_right_or_unsure_for_want_of_a_recorder(lab, name):
    case, script = CASES[name], ROOT / f"tests/e2e/cases/{name}.py"
    limit = 8 if case["expect"] == "hang" else "off"
    options = ["--standalone", "--warm", "--nproc-per-node", case["nproc"], "--hang-timeout", limit]
    job = lab.run(*options, script, env=NO_GPU)
    incident = job.incidents[-1]
    assert incident["kind"] == case["expect"], job
    if RECORDS_GLOO or incident["confidence"] != "unsure":
        assert [culprit["rank"] for culprit in incident["culprits"]] == case["culprit_ranks"], job
        assert {culprit["line"] for culprit in incident["culprits"]} <= marked_lines(script), job
    assert not lab.processes()


def test_the_store_the_options_and_the_hooks_across_a_restart(lab):
    script = lab.write(
        "train.py",
        """
        import os, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        store, rank = dist.distributed_c10d._get_default_store(), dist.get_rank()
        assert store.add(f"fresh{rank}", 1) == 1
        store.multi_set([f"a{rank}"], ["x"])
        store.append(f"a{rank}", "y")
        assert store.compare_set(f"a{rank}", "xy", "z") == b"z" and store.delete_key(f"fresh{rank}")
        assert torch.initial_seed() == int(os.environ["HEELER_SEED"]) and dist.is_torchelastic_launched()
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=1)
        for batch in torch.utils.data.DataLoader(torch.ones(5)):
            dist.all_reduce(batch)
            optimizer.step()
        os.write(1, f"sum {batch.item()}\\n".encode())
        dist.destroy_process_group()
        """,
    )
    options = ["--standalone", "--nproc-per-node", 2, "--max-restarts", 1, "--seed", 4, "--warm"]
    job = lab.run(*options, "--inject", "raise:rank=1,step=3", script, env=NO_GPU)
    assert (job.code, job.stdout.count("sum 2.0")) == (0, 2), job
    [incident] = job.incidents
    assert [culprit["rank"] for culprit in incident["culprits"]] == [1], job
    assert incident["snapshot"]["ranks"][1]["batches"] >= 3
    assert "a hook for" not in job.stderr


def finding_on_torch(lab, env=None):
    findings = json.loads(lab.heeler("doctor", "--json", env=env).stdout)
    return next(finding for finding in findings if finding["check"] == "torch")


def test_the_doctor_says_what_this_version_loses(lab):
    finding = finding_on_torch(lab)
    assert finding["detail"].startswith(f"torch {VERSION}")
    assert finding["health"] == ("ok" if RECORDS_GLOO else "degraded"), finding
    assert ("no list of gloo's collectives" in finding["detail"]) != RECORDS_GLOO
    assert "no list of nccl's" not in finding["detail"]


def test_the_doctor_says_what_a_setting_loses(lab):
    finding = finding_on_torch(lab, {"TORCH_FR_BUFFER_SIZE": 0})
    assert finding["health"] == "degraded" and "no list of nccl's collectives" in finding["detail"], finding


@pytest.mark.parametrize(("given", "kept"), [({}, 300), ({"TORCH_FR_BUFFER_SIZE": 7}, 7)])
def test_the_flight_recorder_holds_hundreds_unless_the_user_sized_it(lab, given, kept):
    script = lab.write(
        "train.py",
        """
        import pickle, torch, torch.distributed as dist
        dist.init_process_group("nccl")
        for _ in range(300):
            dist.all_reduce(torch.empty(1, device="cuda"))
        bindings = torch._C._distributed_c10d
        is_old = dist.group.WORLD._get_backend(torch.device("cuda")).name() == "nccl"
        dump = bindings._dump_nccl_trace() if is_old else bindings._dump_fr_trace(backend="nccl2")
        print(len(pickle.loads(dump)["entries"]))
        dist.destroy_process_group()
        """,
    )
    job = lab.run("--standalone", script, env=given)
    assert (job.code, job.stdout) == (0, f"{kept}\n"), job
