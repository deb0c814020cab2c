import sys
from pathlib import Path

import pytest
from harness import free_port

HERE = Path(__file__).parent
WITH_WIRE = {"PYTHONPATH": HERE, "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.mark.torch
def test_every_operation_answers_as_pytorchs_server_does(lab):
    job = lab.run(HERE / "compare_servers.py")
    assert (job.code, job.stdout) == (0, "the servers agree\n"), job


def test_bad_clients_lose_only_their_own_connections(lab):
    script = lab.write(
        "bad.py",
        """
        from wire import *

        good = Client()
        good.set(b"word", b"kept")
        waiter = Client(HANDSHAKE + WAIT + number(1) + sized(b"later"))
        for attack in [
            b"GET / HTTP/1.1\\r\\n\\r\\n",
            b"\\x00" + bytes(range(32)),
            HANDSHAKE + GET + number(2**64 - 1),
            HANDSHAKE + SET + sized(b"key") + number(2**40),
            HANDSHAKE + WAIT + number(2**61),
            HANDSHAKE + ADD + sized(b"word") + number(1),
        ]:
            assert Client(attack).is_closed(), attack
        claims = [Client(HANDSHAKE + SET + sized(b"key") + number(60 << 20)) for _ in range(50)]
        Client(HANDSHAKE + WAIT + number(1) + sized(b"later")).socket.close()
        assert Client().get(b"word") == b"kept"
        status = dict(line.split(":") for line in open(f"/proc/{os.getppid()}/status"))
        if "SANITIZED" not in os.environ:
            assert int(status["VmPeak"].split()[0]) < 1 << 20
        good.set(b"later", b"")
        assert waiter.receive(1) == b"\\x00"
        assert good.count_keys() == 2
        """,
    )
    job = lab.run(script, env=WITH_WIRE)
    assert job.code == 0, job
    assert "a value 64 MiB" in job.stderr
    assert "not a number" in job.stderr


def test_each_attempt_has_an_empty_store_on_the_same_port(lab):
    script = lab.write(
        "restart.py",
        """
        from wire import *

        client = Client()
        before = client.count_keys()
        client.set(b"address", b"stale")
        print(os.environ["MASTER_PORT"], before, client.count_keys())
        raise SystemExit(os.environ["TORCHELASTIC_RESTART_COUNT"] != "2")
        """,
    )
    port = free_port()
    job = lab.run("--max-restarts=2", f"--master-port={port}", script, env=WITH_WIRE)
    assert (job.code, job.stdout) == (0, f"{port} 0 1\n" * 3), job


def test_one_node_listens_on_loopback_alone(lab):
    job = lab.start("--no-python", "sh", "-c", "echo $MASTER_PORT; exec sleep 600")
    job.wait_for_output("\n")
    tables = [path for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    listening = {row[1][:-5] for row in rows if row[3] == "0A" and int(row[1][-4:], 16) == int(job.stdout)}
    assert listening
    assert listening <= {"0100007F", "00000000000000000000000001000000"}


@pytest.mark.torch
@pytest.mark.parametrize("fallback", [False, True])
def test_ranks_meet_again_after_a_restart(lab, fallback):
    script = lab.write(
        "meet.py",
        """
        import os, torch, torch.distributed as dist

        dist.init_process_group("gloo")
        total = torch.ones(1)
        dist.all_reduce(total)
        attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
        if dist.get_rank() == 0:
            print(attempt, os.environ["TORCHELASTIC_USE_AGENT_STORE"], total.item())
        dist.barrier()
        os._exit(attempt == "0")
        """,
    )
    env = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1" if fallback else None}
    job = lab.run("--nproc-per-node=2", "--max-restarts=1", script, env=env)
    assert (job.code, job.stdout) == (0, f"0 {not fallback} 2.0\n1 {not fallback} 2.0\n"), job


@pytest.mark.torch
def test_a_torchrun_agent_is_named_once_in_the_log(lab):
    port = free_port()
    job = lab.start(f"--master-port={port}", "--no-python", "sh", "-c", "echo up; exec sleep 600")
    job.wait_for_output("up")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--rdzv-backend=c10d"]
    lab.spawn(*torchrun, f"--rdzv-endpoint=127.0.0.1:{port}", "--rdzv-conf=is_host=0", "--no-python", "true")
    job.wait_for_output("a torchrun agent connected from 127.0.0.1:")
    job.signal(15)
    assert job.wait().stderr.count("a torchrun agent") == 1
