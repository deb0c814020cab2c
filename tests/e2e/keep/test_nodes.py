"""Kept state on several nodes."""

import json
import signal
import socket
from pathlib import Path

import pytest
from cluster.network import Network
from cluster.slurm import Slurm
from harness import children_of, free_port, wait_until
from keep.tallying import Tally, agents_files, contents


class Nodes(Tally):
    def __init__(self, lab):
        super().__init__(lab)
        self.port = free_port()
        lab.environment["HEELER_TOKEN"] = "a secret"

    def node(self, rank, *options, nodes=2):
        place = ["--nnodes", nodes, "--node-rank", rank, "--master-port", self.port, "--grace=1"]
        return self.start(*place, *options, ranks=1)

    def lose(self, node):
        """Kill the agent, and with it all that the node has in memory."""
        self.lab.signal(children_of(node.pid)[0], signal.SIGKILL)
        node.wait()


@pytest.fixture
def job(lab):
    return Nodes(lab)


@pytest.mark.parametrize("lost", [1, 0], ids=["a member", "the leader"])
def test_a_replacement_gets_the_state_from_the_next_node(job, lost):
    options = ["--keep-every=1", "--max-restarts=1"]
    nodes = [job.node(rank, *options, nodes=3) for rank in range(3)]
    job.await_steps(10, ranks=3)
    job.lose(nodes[lost])
    made = len(job.steps(lost))
    nodes[lost] = job.node(lost, *options, nodes=3)
    last = job.finish(*nodes)
    assert last["resumed"]["from"] == "peer"
    assert last["resumed"]["step"] >= min(made, 10) - 3
    assert last["steps_repeated"] <= 2


def test_a_spare_takes_over_and_restart_works_from_any_node(lab, job):
    def start(*options):
        place = ["--nnodes=2", "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{job.port}", "--grace=1"]
        return job.start(*place, "--max-restarts=1", "--keep-every=1", *options, ranks=1)

    leader, lost = start("--rdzv-conf=is_host=1"), start("--rdzv-conf=is_host=0")
    job.await_steps(10)
    spare = start("--rdzv-conf=is_host=0")
    spare.wait_for_output("spare")
    job.lose(lost)
    leader.wait_for_output("from another node's memory")
    assert lab.heeler("restart", spare.pid).code == 0
    last = job.finish(leader, spare, resumed=2)
    assert (last["resumed"]["from"], last["steps_repeated"], leader.report["restarts"]) == ("memory", 0, 1)


@pytest.mark.parametrize("folders", [("kept", "kept"), ("a", "b")], ids=["one folder", "swapped folders"])
def test_a_stop_of_all_nodes_writes_each_piece_once(lab, job, folders):
    nodes = [job.node(rank, "--keep-dir", folders[rank], "--keep-every=1") for rank in range(2)]
    job.await_steps(10)
    for node in nodes:
        node.signal(signal.SIGTERM)
    assert [node.wait().code for node in nodes] == [143, 143]
    assert sorted(path.name for path in lab.folder.glob("*/step-*/rank-*")) == [
        "rank-0.safetensors",
        "rank-1.safetensors",
    ]
    resumed = job.finish(*(job.node(rank, "--keep-dir", folders[1 - rank]) for rank in range(2)))["resumed"]
    assert resumed["from"] == "disk"
    assert resumed["step"] >= 8
    assert not list(lab.folder.glob("*/step-*"))


def test_a_node_that_has_lost_the_leader_writes_both_their_pieces(job):
    leader, member = (job.node(rank, "--keep-dir=kept", "--keep-every=1") for rank in range(2))
    job.await_steps(10)
    job.lose(leader)
    assert member.wait().code == 125
    assert job.finish(job.start("--keep-dir=kept"))["resumed"]["step"] >= 7


def test_a_folder_with_only_one_nodes_part_is_refused(lab, job):
    job.order(10, 0, "raise SystemExit(3)")
    nodes = [job.node(rank, "--keep-dir", f"own{rank}", "--keep-every=1") for rank in range(2)]
    assert [node.wait().code for node in nodes] == [3, 3]
    before = contents(lab.folder / "own0")
    alone = job.start("--keep-dir=own0").wait()
    assert alone.code == 125
    assert "no node has that of rank 1" in alone.stderr
    assert contents(lab.folder / "own0") == before


def test_a_job_that_shrinks_carries_over_what_its_ranks_have_alike(lab, job):
    job.script.write_text(
        job.script.read_text().replace('"rank": RANK', '"rank": 0').replace("(RANK + 1)", "1")
    )
    first = job.start("--keep-dir=kept", ranks=3)
    job.await_steps(ranks=3)
    first.signal(signal.SIGTERM)
    first.wait()
    assert job.finish(job.start("--keep-dir=kept", ranks=2))["resumed"]["step"] >= 1


@pytest.mark.heavy
@pytest.mark.torch
def test_a_ddp_model_is_kept_once_and_ends_with_the_same_bits_after_a_lost_node_and_a_stop(lab, job):
    source = """
        import hashlib, os, time, heeler, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        torch.manual_seed(dist.get_rank())
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(700, 700))
        optimizer = torch.optim.Adam(model.parameters())
        kept = heeler.keep(model, optimizer)
        for step in kept.loop(range(30)):
            if os.path.exists(f"wait.{step}"):
                print("waiting at", step, flush=True)
                time.sleep(1000)
            model(torch.randn(4, 700)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        print(hashlib.sha256(model.module.weight.detach().numpy()).hexdigest())
        dist.destroy_process_group()
    """
    lab.write("train.py", source)
    calm = job.node(0), job.node(1)
    assert [node.wait().code for node in calm] == [0, 0]

    options = ["--keep-every=1", "--max-restarts=1", "--keep-dir=kept", "--shutdown-timeout=3"]
    first, _ = lab.write("wait.10", ""), lab.write("wait.20", "")
    nodes = [job.node(rank, *options) for rank in range(2)]
    nodes[1].wait_for_output("waiting at 10")
    job.lose(nodes[1])
    first.unlink()
    nodes[1] = job.node(1, *options)
    nodes[1].wait_for_output("waiting at 20")
    for node in nodes:
        node.signal(signal.SIGTERM)
    assert [node.wait().code for node in nodes] == [143, 143]
    assert nodes[0].report["attempts"][1]["resumed"]["from"] == "peer"
    (shared,) = job.folder.glob("*/shared.safetensors")
    assert all(10 * own.stat().st_size < shared.stat().st_size for own in job.folder.glob("*/rank-*"))

    (lab.folder / "wait.20").unlink()
    nodes = [job.node(rank, *options) for rank in range(2)]
    assert [node.wait().stdout for node in nodes] == [calm[0].stdout] * 2
    assert nodes[0].report["attempts"][0]["resumed"]["step"] >= 18


def listening_ports(node, address=""):
    own = set(agents_files(node).values())
    rows = [
        line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()
    ]
    rows = [row for row in rows if row[1].startswith(address)]
    return {int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


def test_a_node_listens_for_kept_state_only_once_it_has_company_and_only_where_it_is_reached(lab, job):
    place = ["--nnodes=1:2", "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{job.port}", "--keep-every=1"]
    job.script.write_text(job.script.read_text().replace('int(os.environ.get("RANK", "0"))', "0"))
    leader = job.start(*place, "--rdzv-conf=is_host=1,last_call_timeout=0", ranks=1)
    job.await_steps(ranks=1)
    assert listening_ports(leader) == {job.port}
    member = job.start(*place, "--rdzv-conf=is_host=0", "--local-addr=127.0.0.2", ranks=1)
    leader.wait_for_output("growing")
    member.wait_for(lambda: listening_ports(member, "0200007F"), "a port of 127.0.0.2 alone")
    leader.wait_for(lambda: len(listening_ports(leader)) == 2, "a second port")


def test_an_edit_that_breaks_the_script_leaves_every_nodes_pieces(lab, job):
    nodes = [job.node(rank) for rank in range(2)]
    job.await_steps()
    sound = job.script.read_text()
    job.script.write_text("1 / 0")
    assert lab.heeler("restart", nodes[1].pid).code == 0
    assert [node.wait().code for node in nodes] == [1, 1]
    (folder,) = lab.folder.glob("heeler-kept-*")
    job.script.write_text(sound)
    made = len(job.steps())
    assert job.finish(*[job.node(rank, "--keep-dir", folder) for rank in range(2)])["resumed"]["step"] == made


def test_a_caller_that_the_leader_did_not_send_gets_no_state(lab, job):
    """Without a token the handshake lets anyone in, so this is up to the ticket."""
    del lab.environment["HEELER_TOKEN"]
    nodes = [job.node(rank, "--keep-every=1") for rank in range(2)]
    job.await_steps()
    (port,) = wait_until(lambda: listening_ports(nodes[1]), "the node's port")
    edition = {"serial": 1, "origin": 1, "step": 1, "world_size": 2}
    request = json.dumps({"type": "pull", "ticket": 0, "edition": edition, "pieces": [1]}).encode()
    greeting = b"heeler\r\n\x02\x00" + bytes(32)
    with socket.create_connection(("127.0.0.1", port)) as caller:
        caller.sendall(greeting + len(request).to_bytes(4, "big") + request)
        assert len(caller.makefile("rb").read()) == len(greeting)
    job.await_steps()
    (lab.folder / "finish").touch()
    assert [node.wait().code for node in nodes] == [0, 0]


@pytest.mark.heavy
def test_a_job_is_requeued_at_slurms_time_limit_and_goes_on(lab):
    tally = Tally(lab)
    slurm = Slurm(Network(lab))
    script = """
        #!/bin/sh
        srun heeler run --keep-dir kept --report report.json train.py && exit
        scontrol requeue "$SLURM_JOB_ID"
    """
    batch = lab.write("job.sbatch", script)
    job = slurm.submit("--nodes=3", "--requeue", "--time=60", "--signal=USR1@120", batch)
    tally.await_steps(20, ranks=3)
    slurm.ask("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    wait_until(lambda: slurm.show(job)["JobState"] == "PENDING", "the requeue")
    (written,) = {json.loads(path.read_text())["edition"]["step"] for path in tally.folder.glob("*/*.json")}
    slurm.ask("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    tally.await_steps(20, ranks=3)
    (lab.folder / "finish").touch()
    wait_until(lambda: slurm.show(job)["JobState"] == "COMPLETED", "the job's end")
    resumed = json.loads((lab.folder / "report.json").read_text())["attempts"][0]["resumed"]
    assert (resumed["step"], resumed["from"]) == (written, "disk")
    assert written >= 10
    assert "kept state will not survive" not in (lab.folder / f"slurm-{job}.out").read_text()
    assert not list(tally.folder.glob("step-*"))
