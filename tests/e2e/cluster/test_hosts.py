"""Separate hosts, each with its own name and addresses, on a network that can break."""

import signal
from pathlib import Path

import pytest
from cluster.stage import column, culprit_ranks, story
from harness import children_of

DDP = """
    import os, time
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    for step in range(3 if attempt == "2" else 10**9):
        model.zero_grad()
        model(torch.full((1, 4), dist.get_rank() + 1.0)).sum().backward()
        if step == 2:
            print(f"attempt {attempt} gradient {model.module.weight.grad[0, 0]:.1f}", flush=True)
        time.sleep(0.1)
    dist.destroy_process_group()
"""


def pull_the_plug(lab, host, node):
    """No packet says goodbye, and no process gets to tidy up."""
    host.cut()
    family = [node.pid]
    for pid in family:
        lab.signal(pid, signal.SIGSTOP)
        family += children_of(pid)
    for pid in family:
        lab.signal(pid, signal.SIGKILL)


@pytest.mark.torch
def test_ddp_survives_a_cut_link_and_a_killed_node(lab, stage, network):
    hosts = network.add("n0", "n1", "n2", "n3")
    stage.script = lab.write("ddp.py", DDP)
    options = ["--max-restarts", 2, "--node-timeout", 8, "--grace", 1]
    nodes = [stage.static(n, 3, *options, on=hosts[n], leader="n0") for n in range(3)]

    def await_training(attempt):
        for node in nodes:
            node.wait_for_output(f"attempt {attempt} gradient 2.0")

    await_training(0)
    hosts[1].cut()
    nodes[0].wait_for_output("waiting for node 1")
    hosts[1].mend()
    await_training(1)
    pull_the_plug(lab, hosts[2], nodes[2])
    nodes[0].wait_for_output("waiting for node 2")
    nodes[2] = stage.static(2, 3, *options, on=hosts[3], leader="n0")
    await_training(2)
    report = stage.agreed(nodes, 0)
    assert story(report) == [("node_lost", "restarted")] * 2
    assert [culprit_ranks(incident) for incident in report["incidents"]] == [[1], [2]]
    assert [incident["culprits"][0]["host"] for incident in report["incidents"]] == ["n1", "n2"]


def test_a_node_that_is_cut_off_has_ended_its_workers_before_the_job_goes_on(stage, network):
    hosts = network.add("n0", "n1")
    options = ["--max-restarts", 1, "--node-timeout", 3, "--grace", 2, "--rdzv-conf", "join_timeout=8"]
    nodes = [
        stage.dynamic("1:2", *options, on=host, leader="n0", arguments=["--ignore-term"]) for host in hosts
    ]
    stage.await_workers(2)
    hosts[1].cut()
    assert column(stage.await_workers(1), "WORLD_SIZE") == ["1"]
    assert story(stage.finish(nodes[:1], attempt=1)) == [("node_lost", "restarted")]
    assert nodes[1].wait().code == 125


def test_nodes_meet_over_ipv6(stage, network):
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("this machine has no IPv6")
    hosts = network.add("n0", "n1")
    nodes = [stage.dynamic(2, on=host, leader=f"[{hosts[0].address6}]") for host in hosts]
    assert column(stage.await_workers(2), "host") == ["n0", "n1"]
    stage.finish(nodes)


@pytest.mark.parametrize("own_view", [None, "127.0.1.1", "192.0.2.200"])
def test_the_leader_need_not_find_itself_under_the_name_that_the_others_use(stage, network, own_view):
    hosts = network.add("n0", "n1", known=False)
    hosts[1].learn(hosts[0].address, "head")
    if own_view:
        hosts[0].learn(own_view, "head")
    stage.finish([stage.static(n, 2, on=hosts[n], leader="head") for n in range(2)])


def test_a_name_that_resolves_only_later_still_finds_a_leader(stage, network):
    hosts = network.add("n0", "n1", known=False)
    nodes = [stage.dynamic(2, on=host, leader="service") for host in hosts]
    for host, node in zip(hosts, nodes):
        node.wait_for_output("does not resolve")
        host.learn(hosts[1].address, "service")
    assert column(stage.await_workers(2), "host") == ["n1", "n0"]
    stage.finish(nodes)


def test_a_name_that_never_resolves_is_the_reason_given(stage, network):
    (host,) = network.add("n1")
    where = {"on": host, "leader": "typo"}
    limit = ["--rdzv-conf", "timeout=2"]
    for node in [stage.static(1, 2, *limit, **where), stage.dynamic(2, *limit, **where)]:
        assert node.wait().code == 125
        assert f"typo:{stage.port}: that name does not resolve" in node.stderr.splitlines()[-1]


def test_a_later_endpoint_that_does_not_resolve_is_named_once(stage, network):
    first, second = network.add("n0", "n1")
    early = stage.dynamic(2, on=second, leader="n0,typo")
    early.wait_for_output("the endpoint 'typo' has no address")
    nodes = [stage.dynamic(2, on=first, leader="n0,typo"), early]
    stage.await_workers(2)
    stage.finish(nodes)
    assert early.stderr.count("typo") == 1


def test_a_signal_ends_the_wait_for_a_name(stage, network):
    node = stage.dynamic(2, on=network.add("n1")[0], leader="typo")
    node.wait_for_output("does not resolve")
    node.signal(signal.SIGINT)
    assert node.wait().code == 130


def test_a_job_that_is_alone_listens_on_loopback_only(stage, network):
    (host,) = network.add("n0")
    node = host.start(stage.script)
    (worker,) = stage.await_workers(1)
    listening = host.spawn("ss", "--no-header", "--tcp", "--listening", "--numeric").wait().stdout
    assert [line.split()[3] for line in listening.splitlines()] == [f"127.0.0.1:{worker['MASTER_PORT']}"]
    stage.finish([node])
