"""An elastic job outlives its leader, and two attempts never run at once."""

import json
import signal

import pytest
from cluster.stage import column, story
from harness import children_of, process_state, wait_until
from keep.tallying import Tally

OPTIONS = ["--max-restarts", 5, "--node-timeout", 3, "--grace", 1, "--shutdown-timeout", 1]
LOST = ("node_lost", "restarted")


def agent_of(node):
    (agent,) = children_of(node.pid)
    return agent


def start_on(stage, hosts, nodes, *options):
    """The first host is the endpoint."""
    return {host.name: start_one(stage, host, nodes, *options) for host in hosts}


def start_one(stage, host, nodes, *options, **keywords):
    arguments = ["--ignore-term"]
    return stage.dynamic(nodes, *OPTIONS, *options, on=host, leader="n0", arguments=arguments, **keywords)


def test_the_job_outlives_one_leader_after_another(lab, stage, network):
    hosts = {host.name: host for host in network.add("n0", "n1", "n2", "n3")}
    told = ["--on-incident", "cat >> incidents"]
    nodes = start_on(stage, list(hosts.values())[:3], "1:3", *told)
    stage.await_workers(3)
    stage.order(3, rank=2)
    stage.await_workers(3)

    lab.signal(agent_of(nodes.pop("n0")), signal.SIGKILL)
    workers = stage.await_workers(2)
    heir, other = column(workers, "host")
    assert column(workers, "MASTER_ADDR") == [hosts[heir].address] * 2
    assert column(workers, "TORCHELASTIC_RESTART_COUNT") == ["2"] * 2
    status = json.loads(hosts[other].spawn("heeler", "status", "--json", nodes[other].pid).wait().stdout)
    assert (status["nodes"], status["restarts"], status["last_incident"]["kind"]) == (2, 2, "node_lost")
    assert hosts[other].spawn("heeler", "why", nodes[other].pid).wait().code == 0

    # It knows only the dead endpoint.
    nodes["n3"] = start_one(stage, hosts["n3"], "1:3", *told)
    assert column(stage.await_workers(3), "host") == [heir, other, "n3"]
    nodes.pop(heir).signal(signal.SIGTERM)
    last, survivor = column(stage.await_workers(2), "host")
    nodes.pop(last).signal(signal.SIGTERM)
    assert column(stage.await_workers(1), "host") == [survivor]
    stage.order(3, attempt=4)
    stage.await_workers(1)

    report = stage.finish(list(nodes.values()), attempt=5)
    crash = ("crash", "restarted")
    assert story(report) == [crash, LOST, LOST, LOST, crash]
    assert [attempt["attempt"] for attempt in report["attempts"]] == list(range(7))
    wait_until(lambda: (lab.folder / "incidents").read_text().count('"kind"') >= 5, "five notices")
    assert not list(lab.folder.glob(".heeler/leader-*"))


@pytest.mark.parametrize("rule", ["drop", "reject with tcp reset"])
def test_a_leader_that_is_cut_off_gives_way_and_then_joins(stage, network, rule):
    hosts = network.add("n0", "n1", "n2")
    nodes = start_on(stage, hosts, "1:3")
    stage.await_workers(3)
    hosts[0].block(hosts[1:], rule)
    heirs = column(stage.await_workers(2), "host")
    assert sorted(heirs) == ["n1", "n2"]
    nodes["n0"].wait_for_output("waiting for a majority")
    hosts[0].unblock()
    assert column(stage.await_workers(3), "host") == [*heirs, "n0"]
    assert story(stage.finish(list(nodes.values()), attempt=1)) == [LOST]


@pytest.mark.parametrize(
    ("rule", "ways"),
    [("reject", ["input", "output"]), ("reject with tcp reset", ["input"]), ("drop", ["output"])],
)
def test_of_two_nodes_that_are_cut_apart_only_the_leader_goes_on(stage, network, rule, ways):
    hosts = network.add("n0", "n1")
    nodes = start_on(stage, hosts, "1:2")
    stage.await_workers(2)
    hosts[0].block(hosts[1:], rule, ways)
    assert column(stage.await_workers(1), "host") == ["n0"]
    nodes["n1"].wait_for_output("waiting for a majority")
    hosts[0].unblock()
    assert column(stage.await_workers(2), "host") == ["n0", "n1"]
    assert story(stage.finish(list(nodes.values()), attempt=1)) == [LOST]


def test_a_node_that_comes_back_at_the_endpoint_joins_the_new_leader(lab, stage, network):
    hosts = network.add("n0", "n1")
    lab.environment["HEELER_TOKEN"] = "a secret"
    nodes = start_on(stage, hosts, "1:2", "--inject", "lose-node:node=0,time=1s")
    stage.await_workers(2)
    assert nodes.pop("n0").wait().code == 125
    assert column(stage.await_workers(1), "host") == ["n1"]
    no_wait = ["--rdzv-conf", "last_call_timeout=0"]
    nodes["n0"] = start_one(stage, hosts[0], "1:2", *no_wait, env={"HOME": None})
    assert column(stage.await_workers(2), "host") == ["n1", "n0"]
    assert story(stage.finish(list(nodes.values()), attempt=1)) == [LOST]


def test_a_node_that_has_proved_no_secret_does_not_take_over(lab, stage):
    options = [*OPTIONS, "--rdzv-conf", "join_timeout=4"]
    leader = stage.dynamic("1:2", *options)
    leader.wait_for_output("no token")
    stranger = stage.dynamic("1:2", *options, env={"HOME": lab.write("other/file", "").parent})
    stage.await_workers(2)
    leader.signal(signal.SIGTERM)
    assert stranger.wait().code == 125
    assert len(stranger.report["attempts"]) == 1


def test_the_ranks_of_a_paused_leader_stand_still_until_they_are_killed(lab, stage):
    nodes = [stage.dynamic("2:3", *OPTIONS, env={"NODE": number}) for number in range(3)]
    old = stage.await_workers(3)[0]
    leader = nodes[int(old["NODE"])]
    lab.signal(agent_of(leader), signal.SIGSTOP)
    assert old["NODE"] not in column(stage.await_workers(2), "NODE")
    assert process_state(old["pid"]) == "T"
    lab.signal(agent_of(leader), signal.SIGCONT)
    assert column(stage.await_workers(3), "NODE")[2] == old["NODE"]
    assert process_state(old["pid"]) is None
    assert story(stage.finish(nodes, attempt=1)) == [LOST]


def test_a_job_that_is_suspended_whole_goes_on(lab, stage):
    nodes = [stage.dynamic("2:3", *OPTIONS) for _ in range(3)]
    workers = column(stage.await_workers(3), "pid")
    for node in nodes:
        lab.signal(agent_of(node), signal.SIGSTOP)
    wait_until(lambda: all(process_state(pid) == "T" for pid in workers), "ranks that stand still")
    for node in nodes:
        lab.signal(agent_of(node), signal.SIGCONT)
    assert story(stage.finish(nodes)) == []


def test_the_lost_leaders_ranks_resume_from_their_second_copies(lab, stage, network):
    job = Tally(lab)
    place = ["--nnodes=2", "--rdzv-backend=c10d", f"--rdzv-endpoint=n0:{stage.port}", "--keep-every=1"]
    hosts = network.add("n0", "n1", "n2")

    def start(host):
        job.lab = host
        return job.start(*place, *OPTIONS, ranks=1)

    leader, member = start(hosts[0]), start(hosts[1])
    job.lab = lab
    job.await_steps(10)
    spare = start(hosts[2])
    job.lab = lab
    spare.wait_for_output("spare")
    leader.signal(signal.SIGKILL)
    member.wait_for_output("from another node's memory")
    last = job.finish(member, spare)
    assert last["resumed"]["step"] >= 7
    assert last["steps_repeated"] <= 2
