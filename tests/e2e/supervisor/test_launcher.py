"""heeler.spawn, heeler.fork and heeler.kill_children."""

import json
import re
import signal
import sys
import textwrap

import pytest
from harness import ROOT, free_port, marked_lines, wait_until

# `launch(work, ...)` runs the same function under either launcher.
PRELUDE = """
import json, os, random, subprocess, sys, time, heeler

def launch(work, **options):
    if sys.argv[1] == "spawn":
        return heeler.spawn(work, **options)
    handle = heeler.fork(**options)
    if handle.is_worker:
        work(handle)
        sys.exit()
    return handle

def say(*values):
    print(json.dumps(values) + "\\n", end="", flush=True)
"""
both = pytest.mark.parametrize("how", ["spawn", "fork"])


def program(lab, work, main):
    body = textwrap.indent(textwrap.dedent(main), "    ")
    return lab.write("main.py", f"{PRELUDE}\n{textwrap.dedent(work)}\nif __name__ == '__main__':\n{body}")


def rows(run):
    return sorted(json.loads(line) for line in run.stdout.splitlines())


def test_spawn_returns_results_in_rank_order(lab):
    work = """
        class Answer:
            def __init__(self, value): self.value = value
        def work(worker, base):
            time.sleep(0.05 * (3 - worker.rank))
            return Answer(base.value + worker.rank)
    """
    run = lab.python(
        program(lab, work, "say(*[a.value for a in heeler.spawn(work, (Answer(10),), nproc=3)])")
    )
    assert (run.code, rows(run), run.stderr) == (0, [[10, 11, 12]], "")
    assert list(lab.folder.glob("heeler-spawn-*")) == []


@both
def test_workers_know_their_place_and_seed(lab, how):
    work = (
        "def work(w): say(w.rank, w.local_rank, w.world_size, w.seed,"
        " random.random() == random.Random(w.seed).random())"
    )
    run = lab.python(program(lab, work, "launch(work, nproc=2, seed=40)"), how)
    assert (run.code, rows(run)) == (0, [[0, 0, 2, 40, True], [1, 1, 2, 41, True]])


@both
def test_node_variables_give_global_ranks(lab, how):
    script = program(
        lab, "def work(w): say(w.rank, w.local_rank, w.world_size, w.seed)", "launch(work, nproc=2, seed=0)"
    )
    meeting = {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    nodes = [lab.spawn(sys.executable, script, how, env={**meeting, "RANK": node}) for node in range(2)]
    assert [rows(node.wait()) for node in nodes] == [
        [[0, 0, 4, 0], [1, 1, 4, 1]],
        [[2, 0, 4, 2], [3, 1, 4, 3]],
    ]


@both
@pytest.mark.parametrize("elastic", [False, True])
def test_kubeflows_world_size_is_not_a_count_of_nodes(lab, how, elastic):
    script = program(lab, "def work(w): say(w.rank, w.world_size)", "launch(work, nproc=2)")
    port = free_port()

    def pod(node):
        if elastic:
            return {"PET_NNODES": "2:2", "PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": f"127.0.0.1:{port}"}
        master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        launcher = {**master, "NNODES": 2, "NPROC_PER_NODE": 2, "NODE_RANK": node}
        return {**master, "WORLD_SIZE": 4, "RANK": node, **{f"PET_{k}": v for k, v in launcher.items()}}

    nodes = [lab.spawn(sys.executable, script, how, env=pod(node)) for node in range(2)]
    assert sorted(row for node in nodes for row in rows(node.wait())) == [[rank, 4] for rank in range(4)], (
        nodes
    )


@both
def test_a_forked_child_leaves_its_parents_job_alone(lab, how):
    work = """
        def work(worker):
            while not os.path.exists("reaped"):
                time.sleep(0.01)
            say(worker.rank)
    """
    main = """
        with launch(work, nproc=2, join=False) as job:
            if os.fork() == 0:
                try:
                    job.join()
                except RuntimeError:
                    sys.exit(7)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
            open("reaped", "w").close()
            job.join()
    """
    run = lab.python(program(lab, work, main), how)
    assert (run.code, rows(run), run.stderr) == (0, [[0], [1]], ""), run


def test_a_child_that_a_worker_forks_does_not_replace_its_result(lab):
    work = """
        def work(worker):
            parent = os.getpid()
            if os.fork():
                return "worker"
            while os.getppid() == parent:
                time.sleep(0.01)
            return "child"
    """
    run = lab.python(program(lab, work, "say(*heeler.spawn(work, nproc=1))"), "spawn")
    assert rows(run) == [["worker"]], run


@pytest.mark.torch
def test_a_forked_worker_can_use_openmp_after_its_parent(lab):
    main = """
        import torch
        torch.set_num_threads(2)
        def work(worker=None): say(torch.ones(1 << 20).sin().sum().item() > 0, torch.get_num_threads())
        work()
        launch(work, nproc=1)
        work()
    """
    run = lab.python(program(lab, "", main), "fork", env={"OMP_NUM_THREADS": None})
    assert (run.code, rows(run)) == (0, [[True, 2]] * 3), run


def test_a_fork_works_after_an_upgrade_has_removed_the_openmp_runtime(lab):
    main = """
        import ctypes, shutil
        installed = subprocess.check_output(["cc", "-print-file-name=libgomp.so.1"], text=True).strip()
        os.mkdir("package")
        ctypes.CDLL("package/../" + shutil.copy(installed, "libgomp-1a2b.so.1"))
        os.unlink("libgomp-1a2b.so.1")
        launch(lambda worker: say(worker.rank), nproc=1)
    """
    run = lab.python(program(lab, "", main), "fork")
    assert (run.code, rows(run)) == (0, [[0]]), run


@both
def test_the_first_failure_ends_the_tree_and_is_raised(lab, how):
    work = """
        def work(worker):
            subprocess.Popen(["sleep", "1000"], start_new_session=True)
            if worker.rank == 1:
                raise KeyError("label")  # <- culprit
            time.sleep(1000)
    """
    main = """
        try:
            launch(work, nproc=3)
        except heeler.JobFailed as failure:
            (culprit,) = failure.culprits
            outcome, named = failure.report["outcome"], "rank 1" in str(failure)
            say(culprit.rank, culprit.file, culprit.line, culprit.error, outcome, named)
    """
    script = program(lab, work, main)
    run = lab.python(script, how)
    assert rows(run) == [[1, str(script), *marked_lines(script), "KeyError: 'label'", "failed", True]]
    assert lab.processes() == []


@both
def test_with_a_log_folder_only_local_rank_0_prints(lab, how):
    run = lab.python(
        program(lab, "def work(w): print('I am', w.rank)", "launch(work, nproc=2, log_dir='logs')"), how
    )
    assert re.findall(r"I am \d", run.stdout) == ["I am 0"]
    assert [file.read_text() for file in sorted(lab.folder.glob("logs/**/stdout.log"))] == [
        "I am 0\n",
        "I am 1\n",
    ]


WAITING = "def work(w):\n    say(os.getpid())\n    open(f'ready{w.rank}', 'w').close()\n    time.sleep(1000)"


@both
def test_a_handle_has_pids_and_stops_its_workers(lab, how):
    main = """
        job = launch(work, nproc=2, join=False)
        while not (os.path.exists("ready0") and os.path.exists("ready1")):
            try:
                job.join(timeout=0.02)
            except TimeoutError:
                pass
        job.stop()
        job.join()
        print(json.dumps(job.pids), file=sys.stderr)
    """
    run = lab.python(program(lab, WAITING, main), how)
    assert [[pid] for pid in sorted(json.loads(run.stderr))] == rows(run)
    assert lab.processes() == []


@both
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_job_ends_with_its_caller(lab, how, number):
    run = lab.spawn(
        sys.executable, program(lab, WAITING, "launch(work, nproc=2)"), how, start_new_session=True
    )
    run.wait_for(lambda: len(list(lab.folder.glob("ready*"))) == 2, "the workers")
    run.signal_group(number)
    run.wait()
    if number == signal.SIGINT:
        assert (run.stderr.count("KeyboardInterrupt"), lab.processes()) == (1, [])
    wait_until(lambda: not lab.processes(), "the job to go")


def test_a_job_outlives_the_thread_that_started_it(lab):
    main = """
        import threading
        jobs = []
        thread = threading.Thread(target=lambda: jobs.append(launch(work, nproc=1, join=False)))
        thread.start()
        thread.join()
        open("go", "w").close()
        say(*jobs[0].join())
    """
    work = "def work(w):\n    while not os.path.exists('go'): time.sleep(0.02)\n    return 'done'"
    assert rows(lab.python(program(lab, work, main), "spawn")) == [["done"]]


@both
def test_workers_feed_an_outer_supervisor(lab, how):
    work = "def work(w):\n    for _ in range(200):\n        heeler.beat()\n        time.sleep(0.01)"
    job = lab.run("--hang-timeout", 3, program(lab, work, "launch(work, nproc=2)\ntime.sleep(1000)"), how)
    assert job.code == 124
    assert job.incidents[-1]["snapshot"]["ranks"][0]["beats"] > 0


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import heeler\nheeler.spawn(lambda w: 0, nproc=1)", "must pickle the function"),
        ("import heeler\nheeler.spawn(print, nproc=0)", "nproc must be"),
        ("import heeler\ndef f(w): pass\nheeler.spawn(f, nproc=1)", "__name__ =="),
        (
            "import heeler, sys, types\n"
            "sys.modules['torch.cuda'] = types.SimpleNamespace(is_initialized=lambda: True)\nheeler.fork()",
            "CUDA is initialised",
        ),
    ],
)
def test_misuse_is_explained(lab, source, words):
    run = lab.python(lab.write("main.py", source))
    assert run.code == 1
    assert words in run.stderr.splitlines()[-1]


def test_kill_children_ends_every_descendant_and_no_one_else(lab):
    source = """
        import subprocess, heeler, time
        script = "trap '' TERM; setsid sleep 1000 & echo; while :; do sleep 1000 & sleep 0.01; done"
        child = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE)
        child.stdout.readline()
        heeler.kill_children()
        print(child.poll(), flush=True)
        time.sleep(1000)
    """
    bystander = lab.spawn("sleep", 1000)
    run = lab.spawn(sys.executable, lab.write("main.py", source))
    run.wait_for_output("-9")
    assert sorted(lab.processes()) == sorted([bystander.pid, run.pid])


@pytest.mark.torch
def test_the_examples_in_the_manual_run(lab):
    spawning, forking = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/launcher.md").read_text(), re.DOTALL
    )
    assert lab.python(lab.write("spawning.py", spawning)).stdout == "[3.0, 3.0]\n"
    assert lab.python(lab.write("forking.py", forking)).stdout == "2 ranks on cpu\n"
