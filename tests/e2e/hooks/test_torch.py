"""Progress and collectives, with real PyTorch."""

import json
import signal
import textwrap

import pytest
from harness import process_state, wait_until
from hooks.evidence import COUNTERS, crashed_ranks, is_at_mark, live_ranks, of_kind

pytestmark = pytest.mark.torch

# gloo's counter is the last to be retired, and its two threads may retire them out of order.
ALL_RETIRED = """
def all_retired():
    return b'"retired":false' not in torch._C._distributed_c10d._dump_fr_trace_json()
"""


def write(lab, source):
    prelude = (
        "import ctypes, json, sys, time, torch, torch.distributed as dist\nrank = int(os.environ['RANK'])\n"
    )
    until = "def until(condition):\n    while not condition():\n        time.sleep(0.02)\n"
    return lab.write("script.py", COUNTERS + prelude + until + ALL_RETIRED + textwrap.dedent(source))


def groups(rank):
    return [(g["name"], g["members"], g.get("started"), g.get("finished")) for g in rank["groups"]]


def unfinished(rank):
    pending = [c for c in rank["collectives"] if not c["finished"]]
    return [(c["group"], c["number"], c["operation"], c["sizes"], c["types"]) for c in pending]


def test_torch_behaves_the_same_and_its_steps_count(lab):
    script = write(
        lab,
        """
        import hashlib, pickle, random, numpy
        from torch._dynamo.utils import counters as compiled
        if "HEELER_SEED" not in os.environ:
            random.seed(5), numpy.random.seed(5), torch.manual_seed(5)
        print(random.random(), numpy.random.rand(), torch.rand(1))

        class Nudge(torch.optim.Optimizer):
            def step(self):
                self.param_groups[0]["params"][0].data.add_(1)

        dist.init_process_group("gloo")
        model = torch.nn.Linear(2, 1)
        plain, whole = torch.optim.SGD(model.parameters(), 0.1), Nudge(model.parameters(), {})
        loader = iter(torch.utils.data.DataLoader(torch.ones(4, 2)))

        @torch.compile(backend="eager")
        def train():
            model(next(loader)).sum().backward()
            dist.all_reduce(model.weight.grad, async_op=True).wait()
            plain.step()

        nudge = torch.compile(lambda: whole.step(), backend="eager", fullgraph=True)
        for _ in range(4):
            train(), nudge(), plain.step()
        print(sum(compiled["graph_break"].values()), compiled["stats"])
        print(model.register_forward_hook(print).id)
        print(pickle.dumps([dist.init_process_group, plain.state_dict()]))

        class Custom(dist.ProcessGroup):
            pass
        try:
            dist.ProcessGroup.send(Custom(0, 2), [torch.ones(1)], 1, 0)
        except RuntimeError as error:
            print(type(error), error)
        dist.destroy_process_group()
        if "HEELER_SEED" in os.environ:
            assert (counters()["steps"], counters()["batches"]) == (12, 4), counters()
        """,
    )
    hooked = lab.start("--stall-after=off", "--seed", "5", script)
    plain = lab.start("--stall-after=off", "--no-hooks", script)
    assert (hooked.wait().code, plain.wait().code) == (0, 0), (hooked, plain)
    assert hooked.stdout == plain.stdout
    assert len(hooked.stderr.splitlines()) == len(plain.stderr.splitlines()), (hooked, plain)


def test_collectives_of_ranks_that_hold_the_gil_wait_join_and_stop(lab):
    script = write(
        lab,
        """
        dist.init_process_group("gloo")
        pair = dist.new_group([1, 2])
        x = torch.ones(2, 3)
        for _ in range(299):
            dist.all_reduce(x)
        until(all_retired)
        dist.all_reduce(x)
        if rank:
            (dist.send if rank == 1 else dist.recv)(x, 3 - rank, group=pair)
            dist.broadcast(x, 1, group=pair)
        until(lambda: counters()["collectives"] >= 300 + 2 * (rank > 0))
        if rank == 0:
            work = dist.all_reduce(x.long(), async_op=True)
            ctypes.PyDLL(None).system(b"sleep 999")
        if rank == 1:
            work = dist.irecv(x, tag=4)
            dist.recv(x, 2, group=pair, tag=9)
        dist.new_group([0, 2])
        """,
    )
    job = lab.start("--nproc-per-node", "3", script)

    def settled():
        ranks = live_ranks(lab, job)
        blocked = len(ranks[1].get("transfers", [])) == 2 and ranks[1]["transfers"][1]["blocking"]
        holding = len(ranks[0]["processes"]) > 1 and ranks[0].get("collectives")
        return blocked and holding and ranks[2].get("joining", {}).get("name") == "2" and ranks

    wait_until(lambda: lab.heeler("why", job.pid, "--json").code == 0, lambda: job)
    holder, receiver, joiner = job.wait_for(settled, "three blocked ranks")
    assert all(rank["collectives_current"] for rank in (holder, receiver, joiner))
    assert groups(holder) == [("0", "0-2", 301, 300)]
    assert holder["groups"][0]["timeout_s"] == 1800
    assert unfinished(holder) == [("0", 301, "all_reduce", [[2, 3]], ["Long"])]
    assert groups(receiver) == groups(joiner) == [("0", "0-2", 300, 300), ("1", "1-2", 1, 1)]
    transfers = [
        (t["operation"], t["peer"], t["group"], t["tag"], t["blocking"]) for t in receiver["transfers"]
    ]
    assert transfers == [("recv", -1, "0", 4, False), ("recv", 2, "1", 9, True)]
    assert joiner["joining"].pop("elapsed_s") > 0
    assert joiner["joining"] == {"name": "2", "members": "0,2", "call": "new_group", "timeout_s": 1800}

    lab.signal(holder["owner"], signal.SIGSTOP)
    wait_until(lambda: process_state(holder["owner"]) == "T", "the stop")
    stopped = live_ranks(lab, job)[0]
    assert (stopped["collectives_current"], groups(stopped)) == (False, groups(holder))


def test_waiting_shows_a_straggler_and_a_crash_leaves_its_collectives(lab):
    script = write(
        lab,
        """
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        dist.barrier()
        before = counters()["waiting"]
        for _ in range(10):
            time.sleep(0.4 * rank)
            model(torch.ones(4)).sum().backward()
        os.write(1, f"[{rank}, {counters()['waiting'] - before}]\\n".encode())
        dist.barrier()
        if rank == 0:
            time.sleep(999)
        until(all_retired)
        work = dist.all_reduce(torch.ones(7), async_op=True)
        ctypes.string_at(0)  # <- culprit
        """,
    )
    job = lab.run("--nproc-per-node", "2", script)
    waiting = dict(map(json.loads, job.stdout.splitlines()))
    assert waiting[0] > 2 * waiting[1] and waiting[0] > 0
    crashed = crashed_ranks(job)[1]
    assert crashed["collectives_current"]
    assert [pending[2:4] for pending in unfinished(crashed)] == [("all_reduce", [[7]])]
    assert is_at_mark(script, crashed["failures"][0])


def test_workers_failures_and_an_exception_in_flight(lab):
    script = write(
        lab,
        """
        class Data(torch.utils.data.Dataset):
            def __getitem__(self, index):
                return [][0] if index == 0 else ctypes.string_at(0)  # <- culprit

        for index in range(2):
            try:
                list(torch.utils.data.DataLoader(Data(), sampler=[index], num_workers=1))
            except (IndexError, RuntimeError):
                pass

        dist.init_process_group("gloo")
        try:
            raise ValueError("bad batch")  # <- culprit
        finally:
            dist.barrier()
            dist.destroy_process_group()
            os._exit(1)
        """,
    )
    job = lab.run(script)
    [rank] = crashed_ranks(job)
    [raised], [crashed] = of_kind(rank, "exception"), of_kind(rank, "signal")
    in_flight = of_kind(rank, "logged")[-1]
    assert [failure["error"] for failure in (raised, crashed, in_flight)] == [
        "IndexError: list index out of range",
        "SIGSEGV",
        "ValueError: bad batch",
    ]
    assert all(is_at_mark(script, failure) for failure in (raised, crashed, in_flight))
    [teardown] = of_kind(rank, "teardown")
    assert teardown["context"]["error"] == in_flight["error"]
    assert teardown["frames"][-1]["source"].strip() == "dist.destroy_process_group()"
    assert rank["owner"] not in (raised["pid"], crashed["pid"])
    assert "Unexpected segmentation fault encountered in worker" in job.stderr
    assert (groups(rank), rank["groups"][0]["destroyed"]) == ([("0", "0", 1, 1)], True)


def test_dump_that_throws_does_no_harm(lab):
    script = write(
        lab,
        """
        dist.init_process_group("gloo")
        ctypes.CDLL(None).prctl(15, b"half a letter \\xc3")  # PR_SET_NAME
        dist.barrier()
        until(lambda: counters()["collectives"] == 1)
        sys.exit(3)
        """,
    )
    job = lab.run(script)
    [rank] = crashed_ranks(job)
    assert (job.code, groups(rank), rank["collectives"]) == (3, [("0", "0", 1, 1)], [])


def test_child_that_trains_is_heard_also_without_the_recorders_symbols(lab):
    """The hooks start after torch was imported, as under a fork server."""
    script = write(
        lab,
        """
        os.environ["HEELER_PAGE"] = sys.argv[1]
        sys.modules["_heeler_hooks"].start()
        native = sys.modules["_heeler_hooks._native"]
        connect = native.connect_recorder
        native.connect_recorder = lambda which, library, *rest: connect(which, "libabsent.so", *rest)

        def train(index):
            dist.init_process_group("gloo")
            for batch in torch.utils.data.DataLoader(torch.ones(3)):
                dist.all_reduce(batch)
                until(all_retired)
            until(lambda: counters()["collectives"] == 3)
            dist.barrier()
            until(all_retired)
            raise ValueError("in the child")  # <- culprit

        torch.multiprocessing.start_processes(train, start_method="fork")
        """,
    )
    job = lab.run("--no-python", "sh", "-c", f'exec env -u HEELER_PAGE python {script.name} "$HEELER_PAGE"')
    [rank] = crashed_ranks(job)
    first = rank["failures"][0]
    assert rank["owner"] == rank["pid"] != rank["trainer"] == first["pid"]
    assert first["kind"] == "exception" and is_at_mark(script, first)
    assert (rank["batches"], groups(rank), rank["collectives_current"]) == (3, [("0", "0", 4, 4)], True)


@pytest.mark.parametrize(("given", "kept"), [({}, 256), ({"TORCH_NCCL_TRACE_BUFFER_SIZE": 7}, 7)])
def test_the_recorder_of_a_cpu_build_is_small_and_heeds_the_old_variable(lab, given, kept):
    script = write(
        lab,
        """
        assert not dist.is_nccl_available()
        dist.init_process_group("gloo")
        for _ in range(300):
            dist.all_reduce(torch.ones(1))
        print(len(json.loads(torch._C._distributed_c10d._dump_fr_trace_json())["entries"]))
        dist.destroy_process_group()
        """,
    )
    job = lab.run("--standalone", script, env=given)
    assert (job.code, job.stdout) == (0, f"{kept}\n"), job
