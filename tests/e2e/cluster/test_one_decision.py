"""Whatever happens on one node, all nodes tell the same story."""

import json
import signal

from cluster.stage import column, culprit_ranks, story
from harness import marked_lines, process_state, wait_until


def verdict_text(node):
    return node.stderr[node.stderr.index("heeler: crash") :].replace(str(node.report_path), "REPORT")


def test_a_crash_stops_every_node_with_one_verdict(lab, stage):
    nodes = [stage.static(n, 3, "--nproc-per-node", 2) for n in range(3)]
    stage.await_workers(6)
    stage.order("raise", rank=3)
    (incident,) = stage.agreed(nodes, 1)["incidents"]
    (culprit,) = incident["culprits"]
    assert (culprit["rank"], {culprit["line"]}) == (3, marked_lines(stage.script))
    assert {0, 1, 2, 4, 5} <= {rank for group in incident["groups"] for rank in group["ranks"]}
    assert len({verdict_text(node) for node in nodes}) == 1
    assert lab.processes() == []


def test_there_is_one_restart_count(stage):
    nodes = [stage.static(n, 3, "--max-restarts", 2) for n in range(3)]
    for attempt in range(3):
        assert column(stage.await_workers(3), "TORCHELASTIC_RESTART_COUNT") == [str(attempt)] * 3
        stage.order(40 + attempt, rank=attempt, attempt=attempt)
    report = stage.agreed(nodes, 42)
    assert report["restarts"] == 2
    assert story(report) == [("crash", "restarted"), ("crash", "restarted"), ("crash", "stopped")]
    assert [culprit_ranks(incident) for incident in report["incidents"]] == [[0], [1], [2]]


def test_a_restart_waits_for_the_slowest_node_to_stop(stage):
    options = ["--max-restarts", 1, "--grace", 1]
    nodes = [stage.static(0, 2, *options), stage.static(1, 2, *options, arguments=["--ignore-term"])]
    stage.await_workers(2)
    stage.order(3, rank=0)
    stage.await_workers(2)
    stage.finish(nodes, attempt=1)


def test_a_node_that_has_finished_waits_and_shares_a_later_failure(stage):
    nodes = [stage.static(n, 2) for n in range(2)]
    workers = stage.await_workers(2)
    stage.order(0, rank=0)
    wait_until(lambda: process_state(workers[0]["pid"]) in (None, "Z"), "the end of rank 0")
    stage.order(9, rank=1)
    assert culprit_ranks(stage.agreed(nodes, 9)["incidents"][0]) == [1]


def test_a_hang_is_judged_over_all_nodes(stage):
    nodes = [stage.static(n, 2, "--startup-timeout", 2) for n in range(2)]
    assert story(stage.agreed(nodes, 124)) == [("hang", "stopped")]


def test_progress_on_any_node_keeps_the_job_alive(lab, stage):
    stage.script = lab.write(
        "beats.py",
        """
        import os, time, heeler
        end = time.monotonic() + 6
        while time.monotonic() < end:
            if os.environ["RANK"] == "1":
                heeler.beat()
            time.sleep(0.05)
        """,
    )
    stage.agreed([stage.static(n, 2, "--hang-timeout", 4) for n in range(2)], 0)


def test_why_covers_all_nodes_from_any_of_them(lab, stage):
    nodes = [stage.static(n, 3) for n in range(3)]
    stage.await_workers(3)
    for node in (nodes[0], nodes[2]):
        answer = lab.heeler("why", node.pid, "--json")
        assert answer.code == 0, answer
        assert {rank for group in json.loads(answer.stdout)["groups"] for rank in group["ranks"]} == {0, 1, 2}
    stage.finish(nodes)


def test_a_signal_to_every_node_interrupts_the_job(stage):
    nodes = [stage.static(n, 3, "--max-restarts", 3) for n in range(3)]
    stage.await_workers(3)
    for node in reversed(nodes):
        node.signal(signal.SIGTERM)
    assert [node.wait().code for node in nodes] == [143] * 3
    assert [node.report["outcome"] for node in nodes] == ["interrupted"] * 3
