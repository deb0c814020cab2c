"""heeler under a real Open MPI."""

import shutil

import pytest
from cluster.stage import column


@pytest.fixture
def mpirun():
    program = shutil.which("mpirun.openmpi") or pytest.skip("Open MPI is not installed")
    return [program, "--allow-run-as-root", "--bind-to", "none"]


def test_mpirun_needs_no_flags_across_hosts(lab, stage, network, mpirun):
    hosts = network.add("n0", "n1", "n2")
    cases = "\n".join(f'{host.name}) exec {" ".join(host.enter)} sh -c "$*";;' for host in hosts)
    shell = lab.write("remote-shell", f"#!/bin/sh\nhost=$1; shift\ncase $host in\n{cases}\nesac\n")
    shell.chmod(0o755)
    reach = {"OMPI_MCA_plm_rsh_agent": shell, "PRTE_MCA_plm_ssh_agent": shell}
    job = hosts[0].spawn(*mpirun, "--host", "n0,n1,n2", "heeler", "run", "train.py", env=reach)
    workers = stage.await_workers(3)
    assert column(workers, "host") == ["n0", "n1", "n2"]
    assert column(workers, "WORLD_SIZE") == ["3"] * 3
    stage.order(7, rank=1)
    assert job.wait().code == 7
    assert "heeler: crash: rank 1" in job.stderr


def test_mpirun_may_put_several_nodes_on_one_host(stage, network, mpirun):
    (host,) = network.add("n0")
    job = host.spawn(*mpirun, "--oversubscribe", "-n", 2, "heeler", "run", "--nproc-per-node", 2, "train.py")
    assert column(stage.await_workers(4), "GROUP_RANK") == list("0011")
    stage.order(0)
    assert job.wait().code == 0
