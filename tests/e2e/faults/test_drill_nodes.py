"""heeler drill, with the same command on each of several nodes."""

import json

import pytest
from faults.test_drill import column
from harness import HEELER, free_port

TRAIN = """
    import itertools, os, time
    from pathlib import Path
    import heeler
    saved, own = Path("saved"), Path(f"next{os.getpid()}")
    for step in itertools.count(int(saved.read_text()) + 1 if saved.exists() else 1):
        time.sleep(0.03)
        heeler.beat(step)
        if step % 4 == 0:
            own.write_text(str(step))
            own.replace(saved)
"""


@pytest.mark.parametrize("form", ["static", "elastic"])
def test_a_drill_loses_a_node_and_then_the_leader(lab, form):
    port = free_port()
    places = {
        "static": [
            ["--nnodes", 2, "--node-rank", n, "--master-addr", "127.0.0.1", "--master-port", port]
            for n in range(2)
        ],
        "elastic": [["--nnodes", "2:3", "--rdzv-backend", "c10d", "--rdzv-endpoint", f"127.0.0.1:{port}"]]
        * 3,
    }[form]
    options = [
        "--in-place",
        "--json",
        "--grace",
        0,
        "--every",
        6,
        "--faults",
        "kill,preempt,lose-node,lose-leader",
    ]
    script = lab.write("train.py", TRAIN)
    drills = [
        lab.spawn(HEELER, "drill", *place, *options, script, env={"HEELER_TOKEN": "x" * 32})
        for place in places
    ]
    for drill in drills:
        assert drill.wait().code == 0, drills
        answer = json.loads(drill.stdout)
        assert column(answer, "blamed") == [[1], None, [1], [0]], answer
        assert column(answer, "right_culprit") == [True, None, True, True]
        assert column(answer, "counted_on") == [True] * 4
        assert all(fault["recovered_s"] > 0 and "problem" not in fault for fault in answer["faults"])
    assert not lab.processes()


def test_a_drill_does_not_join_the_job_that_runs_at_its_endpoint(lab):
    place = ["--nnodes", "1:2", "--rdzv-backend", "c10d", "--rdzv-endpoint", f"127.0.0.1:{free_port()}"]
    options = [*place, "--rdzv-conf", "last_call_timeout=0", lab.write("train.py", TRAIN)]
    job = lab.start(*options)
    job.wait_for((lab.folder / "saved").exists, "its first steps")
    assert lab.heeler("drill", "--in-place", "--faults", "kill", *options).code != 0
    assert lab.heeler("stop", job.pid).code == 0
    assert (len(job.wait().report["attempts"]), job.incidents) == (1, [])
