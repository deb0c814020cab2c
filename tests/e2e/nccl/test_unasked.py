"""A restart that is warm by default, with torch's CUDA build."""

import signal

import pytest
from nccl.builds import RELEASE, VERSION
from supervisor.test_warm_unasked import await_standbys

from tools.install_torch import home_of

pytestmark = [pytest.mark.torch, pytest.mark.heavy]

TRAINING = """
    import os, time
    import torch, torch.distributed as dist
    count_read = lambda: int(open("/proc/self/io").read().split()[1])
    was_forked = count_read() < 5e6
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    weights = torch.nn.Parameter(torch.ones(2))
    torch.optim.SGD([weights], lr=1)  # It imports more, now that CUDA is up.
    values = torch.rand(2).cuda()
    dist.all_reduce(values)
    print(was_forked, count_read() < 5e6)
    print(values.cpu().tolist(), torch.cuda.device_count())
    print(sorted(os.environ))
    if os.environ["HEELER_RESTART_COUNT"] == "0":
        print("waiting", os.getpid())
        time.sleep(999)
    dist.destroy_process_group()
"""


def test_a_restart_is_warm_and_uses_cuda_as_the_cold_start_did(lab):
    # Anywhere else, torch would count as the job's own code.
    site, installed = home_of(VERSION) / "site", lab.folder / "site-packages"
    installed.symlink_to(site)
    lab.environment["PYTHONPATH"] = lab.environment["PYTHONPATH"].replace(str(site), str(installed))
    job = lab.start(
        "--standalone",
        "--max-restarts=1",
        "--seed=3",
        lab.write("train.py", TRAINING),
        env={"HEELER_DEBUG": "1"},
    )
    job.wait_for_output("waiting ")
    await_standbys(job)
    lab.signal(int(job.stdout.split()[-1]), signal.SIGKILL)
    assert job.wait().code == 0, job
    lines = job.stdout.splitlines()
    assert (lines[0], lines[4].split()[0], lines[5:]) == ("False False", "True", lines[1:3]), job
    assert lines[4] == "True True" or RELEASE != (2, 14), (
        job
    )  # Which late imports fit depends on the release.
    assert lab.processes() == []
