"""An elastic job outlives its leader, and two attempts never run at once."""

import json
import re
import signal
import sys
from socket import inet_aton

import pytest
from cluster.slurm import Slurm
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


def start_one(stage, host, nodes, *options, endpoints="n0", **keywords):
    arguments = ["--ignore-term"]
    return stage.dynamic(
        nodes, *OPTIONS, *options, on=host, leader=endpoints, arguments=arguments, **keywords
    )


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
    nodes = start_on(stage, hosts, "1:2", "--before-restart", "uname -n >> repairs")
    stage.await_workers(2)
    hosts[0].block(hosts[1:], rule, ways)
    assert column(stage.await_workers(1), "host") == ["n0"]
    nodes["n1"].wait_for_output("waiting for a majority")
    hosts[0].unblock()
    assert column(stage.await_workers(2), "host") == ["n0", "n1"]
    assert story(stage.finish(list(nodes.values()), attempt=1)) == [LOST]
    assert (stage.lab.folder / "repairs").read_text() == "n0\n"


def test_a_stop_that_cannot_reach_every_node_says_so(stage, network):
    hosts = network.add("n0", "n1")
    nodes = start_on(stage, hosts, "1:2")
    stage.await_workers(2)
    hosts[0].block(hosts[1:], "reject with tcp reset")
    nodes["n1"].wait_for_output("waiting for a majority")
    assert "others were not told" in hosts[1].spawn("heeler", "stop", nodes["n1"].pid).wait().stdout
    assert nodes["n1"].wait().code == 143
    assert column(stage.await_workers(1), "host") == ["n0"]
    stage.finish([nodes["n0"]], attempt=1)


def test_a_replacement_finds_the_heir_that_waits_for_it(lab, stage, network):
    """By the home folder, and then by the address that the heir has printed."""
    hosts = network.add("n0", "n1", "n2", "n3")
    lab.environment["HEELER_TOKEN"] = "a secret"
    nodes = start_on(stage, hosts[:2], 2)
    stage.await_workers(2)
    nodes["n0"].signal(signal.SIGTERM)
    second = start_one(stage, hosts[2], 2)
    assert column(stage.await_workers(2), "host") == ["n1", "n2"]
    nodes["n1"].signal(signal.SIGTERM)
    pattern = rf"--rdzv-endpoint ({hosts[2].address}:\d+)\n"
    endpoint = wait_until(lambda: re.search(pattern, second.stderr), "the heir's address")[1]
    place = ["--nnodes=2", "--rdzv-backend=c10d", f"--rdzv-endpoint={endpoint}"]
    third = hosts[3].start(*place, *OPTIONS, stage.script, env={"HOME": None})
    assert column(stage.await_workers(2), "host") == ["n2", "n3"]
    assert story(stage.finish([second, third], attempt=2)) == [LOST, LOST]


def test_new_nodes_find_the_job_by_its_other_endpoints(lab, stage, network):
    """As in Kubernetes: no shared home, one name for every node, and a first name that comes and goes."""
    hosts = network.add("n0", "n1", "n2", "n3", known=False)
    lab.environment["HEELER_TOKEN"] = "a secret"
    for host in hosts:
        host.learn("192.0.2.99", "all")  # Nobody answers there.
        for other in hosts:
            host.learn(other.address, "all")
    for host in hosts[:3]:
        host.learn(hosts[0].address, "n0")

    def start(host):
        no_wait = ["--rdzv-conf", "last_call_timeout=0"]
        return start_one(stage, host, "1:4", *no_wait, endpoints="n0,all", env={"HOME": None})

    lost, heir = start(hosts[0]), start(hosts[1])
    await_nodes(stage, 2)
    lost.signal(signal.SIGTERM)
    await_nodes(stage, 1)
    late = start(hosts[3])
    assert column(await_nodes(stage, 2), "host") == ["n1", "n3"]
    assert "does not resolve" in late.stderr
    hosts[3].learn(hosts[0].address, "n0")

    # The leader cannot tell this one of the job, and it would be enough for a job of its own.
    hosts[0].block([hosts[1]], "drop")
    blank = start(hosts[0])
    blank.wait_for_output("waiting for a majority")
    hosts[0].unblock()
    assert column(await_nodes(stage, 3), "host") == ["n1", "n3", "n0"]
    assert story(stage.finish([heir, late, blank], attempt=1)) == [LOST]


def test_under_slurm_a_late_node_finds_the_heir_by_the_list_of_hosts(lab, stage, network):
    slurm = Slurm(network)
    options = [*OPTIONS, "--nnodes=1:3", "--rdzv-backend=c10d", "--rdzv-conf=last_call_timeout=0"]
    task = """
        while [ $SLURM_PROCID = 2 -a ! -e late ]; do sleep 0.1; done
        env -u HOME HEELER_TOKEN=secret heeler run "$@" train.py &
        if [ $SLURM_PROCID = 0 ]; then until [ -e reclaim ]; do sleep 0.1; done; kill $!; fi
        wait"""
    step = slurm.login.spawn("srun", "--nodes=3", "sh", "-c", task, "sh", *options)
    await_nodes(stage, 2)
    lab.write("reclaim", "")
    await_nodes(stage, 1)
    lab.write("late", "")
    assert column(await_nodes(stage, 2), "host") == ["node09", "node10"]
    stage.order(0, attempt=1)
    assert step.wait().code == 0


def await_nodes(stage, count):
    """Passes over attempts of other sizes, as when a node was slow to start."""
    while True:
        (worker,) = stage.await_workers(1)
        if int(worker["WORLD_SIZE"]) == count:
            stage.seen -= 1
            return stage.await_workers(count)


def test_the_last_of_three_goes_on_when_two_are_reclaimed_together(lab, stage):
    nodes = [stage.dynamic("1:3", *OPTIONS, env={"NODE": number}) for number in range(3)]
    leader, heir, last = (nodes[int(worker["NODE"])] for worker in stage.await_workers(3))
    leader.signal(signal.SIGTERM)
    heir.wait_for_output("node 0")
    heir.signal(signal.SIGTERM)
    await_nodes(stage, 1)
    for attempt in (1, 2):
        stage.order(0, attempt=attempt)
    assert [node.wait().code for node in (leader, heir, last)] == [143, 143, 0]
    assert not stage.noted("overlap")


def test_a_job_that_is_stopped_node_by_node_can_be_run_again_at_once(lab, stage):
    options = ["--max-restarts", 1]
    nodes = [stage.dynamic(3, *options, env={"NODE": number}) for number in range(3)]
    leader, heir, last = (nodes[int(worker["NODE"])] for worker in stage.await_workers(3))
    lab.signal(agent_of(last), signal.SIGSTOP)  # So the heir stays for it.
    leader.signal(signal.SIGTERM)
    assert leader.wait().code == 143
    heir.wait_for_output("waiting for a majority")
    lab.signal(agent_of(last), signal.SIGKILL)
    last.wait()
    heir.signal(signal.SIGTERM)
    heir.wait_for_output("a second signal")
    again = [stage.dynamic(3, *options) for _ in range(2)]
    assert heir.wait().code == 143
    again.append(stage.dynamic(3, *options))
    assert column(stage.await_workers(3), "TORCHELASTIC_RESTART_COUNT") == ["0"] * 3
    assert story(stage.finish(again)) == []


def test_nodes_do_not_stay_for_those_that_know_of_them(stage):
    nodes = [stage.dynamic(3, "--max-restarts", 1, env={"NODE": number}) for number in range(3)]
    leader, heir, last = (nodes[int(worker["NODE"])] for worker in stage.await_workers(3))
    leader.signal(signal.SIGINT)
    last.wait_for_output("can be given --rdzv-endpoint")
    for node in (heir, last):
        node.signal(signal.SIGINT)
        assert node.wait().code == 130
        assert "a second signal" not in node.stderr


def test_a_job_whose_port_another_jobs_node_has_is_told_so(stage, network):
    hosts = network.add("n0", "n1")
    nodes = [start_one(stage, host, 2, "--rdzv-id=first", endpoints="n0,n1") for host in hosts]
    stage.await_workers(2)
    second = start_one(stage, hosts[1], 2, "--rdzv-id=second", endpoints="n1").wait()
    assert second.code == 125
    assert "another job, with the id 'first' and --nnodes 2:2, is using that port" in second.stderr
    assert story(stage.finish(nodes)) == []


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_node_listens_only_where_and_if_it_could_take_over(stage, network, restarts):
    hosts = network.add("n0", "n1")
    nodes = start_on(stage, hosts, 2, "--max-restarts", restarts)
    stage.await_workers(2)
    tables = hosts[1].spawn("sh", "-c", "cat /proc/net/tcp*").wait().stdout
    listening = re.findall(r"^ *\d+: (\w+):\w+ \w+:\w+ 0A", tables, re.MULTILINE)
    assert listening == [f"{int.from_bytes(inet_aton(hosts[1].address), sys.byteorder):08X}"] * restarts
    stage.finish(list(nodes.values()))


def test_another_job_at_the_lost_leaders_port_is_passed_over(lab, stage, network):
    hosts = network.add("n0", "n1", "n2")
    nodes = start_on(stage, hosts, "1:3")
    stage.await_workers(3)
    for host in hosts[1:]:
        lab.signal(agent_of(nodes[host.name]), signal.SIGSTOP)
    leader = nodes.pop("n0")
    leader.wait_for_output("silent for")
    leader.signal(signal.SIGTERM)
    leader.wait()
    other = start_one(stage, hosts[0], 2, "--rdzv-id=other")
    other.wait_for_output("no token")
    for node in nodes.values():
        lab.signal(agent_of(node), signal.SIGCONT)
    assert sorted(column(stage.await_workers(2), "host")) == ["n1", "n2"]
    assert story(stage.finish(list(nodes.values()), attempt=1)) == [LOST]
    other.signal(signal.SIGTERM)
    assert (other.wait().code, other.report["attempts"]) == (143, [])


def test_the_last_rank_waits_unblamed_while_nodes_that_have_finished_are_silent(lab, stage):
    nodes = [stage.dynamic(3, *OPTIONS, env={"NODE": number}) for number in range(3)]
    last, *early = stage.await_workers(3)
    for worker in early:
        stage.order(0, rank=worker["RANK"])
    wait_until(lambda: not any(process_state(worker["pid"]) for worker in early), "two ranks to end")
    agents = [agent_of(nodes[int(worker["NODE"])]) for worker in early]
    assert lab.heeler("why", nodes[0].pid).code == 0  # By then the leader has heard that they have.
    for agent in agents:
        lab.signal(agent, signal.SIGSTOP)
    nodes[int(last["NODE"])].wait_for_output("holding the other ranks still")
    wait_until(lambda: process_state(last["pid"]) == "T", "a rank that stands still")
    for agent in agents:
        lab.signal(agent, signal.SIGCONT)
    stage.order(0)
    assert [node.wait().code for node in nodes] == [0] * 3
    assert nodes[int(last["NODE"])].incidents == []


def test_a_node_that_comes_back_at_the_endpoint_joins_the_new_leader(lab, stage, network):
    hosts = network.add("n0", "n1")
    lab.environment["HEELER_TOKEN"] = "a secret"
    nodes = start_on(stage, hosts, "1:2", "--inject", "lose-node:node=0,step=1")
    stage.await_workers(2)
    stage.order("step", rank=0)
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


DDP = """
    import hashlib, os, time, heeler, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    layers = torch.nn.Linear(64, 64), torch.nn.Dropout(), torch.nn.Linear(64, 1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters())
    for step in heeler.keep(model, optimizer).loop(range(30)):
        if os.path.exists(f"wait.{step}"):
            print("waiting at", step, flush=True)
            time.sleep(1000)
        model(torch.randn(4, 64)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        time.sleep(0.02)
    weights = torch.nn.utils.parameters_to_vector(model.parameters())
    print("weights", hashlib.sha256(weights.detach().numpy()).hexdigest())
    dist.destroy_process_group()
"""


@pytest.mark.heavy
@pytest.mark.torch
def test_ddp_ends_with_the_same_bits_after_two_leaders_are_killed(lab, stage, network):
    script = lab.write("ddp.py", DDP)
    hosts = network.add("n0", "n1", "n2", "n3")

    def start(host):
        place = ["--nnodes=2", "--rdzv-backend=c10d", f"--rdzv-endpoint=n0:{stage.port}"]
        return host.start(*place, "--max-restarts=2", "--keep-every=1", "--grace=1", script)

    calm = [start(host) for host in hosts[:2]]
    (weights,) = {node.wait().stdout for node in calm}
    assert weights.startswith("weights")

    pauses = {step: lab.write(f"wait.{step}", "") for step in (10, 20)}
    nodes = [start(host) for host in hosts[:2]]
    for (step, pause), host in zip(pauses.items(), hosts[2:]):
        for node in nodes:
            node.wait_for_output(f"waiting at {step}")
        pause.unlink()
        lab.signal(agent_of(nodes.pop(0)), signal.SIGKILL)
        nodes.append(start(host))
    report = stage.agreed(nodes, 0)
    assert all(node.stdout.endswith(weights) for node in nodes), nodes
    assert story(report) == [LOST, LOST]
    for step, attempt in zip(pauses, report["attempts"][1:]):
        resumed = attempt["resumed"]
        assert (resumed["from"], resumed["exact"]) == ("peer", True) and resumed["step"] >= step - 3
