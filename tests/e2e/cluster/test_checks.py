"""--before-restart, --node-check and `heeler stop`."""

import json

import pytest
from cluster.stage import column, story

# Notes each run, and fails while a file with the node's name is there.
CHECK = 'echo "$NODE" >> checks; test ! -e "bad.$NODE"'
ECC_ERROR = "CUDA error: uncorrectable ECC error encountered"


def start(stage, name, nodes, *options):
    node = stage.dynamic(nodes, "--max-restarts", 3, *options, env={"NODE": name})
    if name == "a":
        node.wait_for_output("no token")
    return node


def lines_of(lab, name):
    path = lab.folder / name
    return path.read_text().split() if path.exists() else []


def left_out(report):
    return [(entry["attempt"], entry["reason"]) for entry in report.get("left_out", [])]


def test_a_node_that_fails_its_check_gives_way_to_a_spare(lab, stage):
    repair = "cat > incident.json; echo repair >> checks"
    options = ["--node-check", CHECK, "--before-restart", repair]
    a, b = (start(stage, name, 2, *options) for name in "ab")
    stage.await_workers(2)
    spare = start(stage, "spare", 2, *options)
    spare.wait_for(lambda: "spare" in lines_of(lab, "checks"), "the spare's check")
    lab.write("bad.b", "")
    stage.order(7, rank=1)
    assert column(stage.await_workers(2), "NODE") == ["a", "spare"]
    report = stage.finish([a, spare], attempt=1)

    runs = lines_of(lab, "checks")
    assert [sorted(runs[:3]), runs[3], sorted(runs[4:])] == [
        ["a", "b", "spare"],
        "repair",
        ["a", "b", "spare"],
    ]
    incident = json.loads((lab.folder / "incident.json").read_text())
    assert (incident["kind"], incident["exit_code"], incident["report"]) == ("crash", 7, str(a.report_path))
    assert left_out(report) == [(1, "its --node-check exited with 1")]
    assert b.wait().code == 125 and "its --node-check exited with 1" in b.stderr
    assert "its --node-check exited with 1" in lab.heeler("report", a.report_path).stdout


def test_a_late_node_that_fails_its_check_disturbs_nothing(lab, stage):
    a = start(stage, "a", "1:2", "--node-check", CHECK, "--rdzv-conf", "last_call_timeout=0")
    stage.await_workers(1)
    lab.write("bad.b", "")
    assert start(stage, "b", "1:2", "--node-check", CHECK).wait().code == 125
    report = stage.finish([a])
    assert (story(report), len(report["attempts"]), len(left_out(report))) == ([], 1, 1)


@pytest.mark.parametrize(
    ("command", "limit", "problem"),
    [("exit 3", "1h", "exited with 3"), ("setsid sleep 1d & sleep 1d", 1, "did not end within 1 s")],
)
def test_a_failed_command_starts_nothing_and_leaves_nothing(lab, command, limit, problem):
    job = ["--max-restarts", 2, "--check-timeout", limit, "--no-python", "sh", "-c", "echo ran; exit 7"]
    unfit = lab.run("--node-check", command, *job)
    assert (unfit.code, unfit.stdout, unfit.report["outcome"]) == (125, "", "failed")
    assert f"its --node-check {problem}" in unfit.stderr
    refused = lab.run("--before-restart", command, *job)
    assert (refused.code, refused.stdout, refused.report["restarts"]) == (7, "ran\n", 0)
    assert story(refused.report) == [("crash", "stopped")] and "restart" not in refused.incidents[0]
    assert f"not starting again, since the --before-restart command {problem}" in refused.stderr
    assert not lab.processes()


def test_a_job_that_waits_for_its_check_answers_each_command(lab):
    job = lab.start("--node-check", "echo checking; sleep 1d", "--no-python", "true")
    job.wait_for_output("checking")
    assert [lab.heeler(ask, job.pid).code for ask in ("status", "why", "profile", "stop")] == [0, 1, 1, 0]
    assert job.wait().code == 143 and not lab.processes()


def test_both_commands_work_under_watch(lab):
    options = ["--node-check", "echo check >> runs", "--before-restart", "echo repair >> runs"]
    command = 'echo job >> runs; test "$HEELER_RESTART_COUNT" = 1'
    job = lab.watch("--max-restarts", 1, *options, "--", "sh", "-c", command).wait()
    assert (job.code, lines_of(lab, "runs")) == (0, ["check", "job", "repair", "check", "job"])


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_stop_on_any_node_ends_them_all_with_no_blame(lab, stage, options):
    arguments = ["--ignore-term"] if options else []
    patience = ["--max-restarts", 1, "--shutdown-timeout", "1h"]
    nodes = [stage.dynamic(2, *patience, arguments=arguments) for _ in range(2)]
    stage.await_workers(2)
    spare = stage.dynamic(2, *patience)
    spare.wait_for_output("spare")
    answer = lab.heeler("stop", *options, spare.pid)
    assert (answer.code, spare.code) == (0, 143) and f"job {spare.pid} has stopped" in answer.stdout
    for node in nodes:
        assert (node.wait().code, node.report["outcome"], node.incidents) == (143, "interrupted", [])
    assert not lab.processes()


def test_stop_ends_a_node_that_has_found_no_leader(lab, stage):
    node = stage.static(1, 2)
    node.wait_for(lambda: lab.heeler("status", node.pid).code == 0, "its socket")
    answer = lab.heeler("stop", node.pid)
    assert (answer.code, node.code) == (0, 143) and "this node alone" in answer.stdout
    assert "no job" in lab.heeler("stop", node.pid).stderr


@pytest.mark.parametrize("fault", ["check", "gpu of the leader", "gpu of another"])
def test_a_broken_node_gives_way_even_if_it_leads(lab, stage, fault):
    source = stage.script.read_text().replace('ValueError("as ordered")', f"RuntimeError({ECC_ERROR!r})")
    stage.script.write_text(source)
    nodes = {name: start(stage, name, 2, "--node-check", CHECK) for name in "ab"}
    stage.await_workers(2)
    nodes["spare"] = start(stage, "spare", 2, "--node-check", CHECK)
    nodes["spare"].wait_for(lambda: "spare" in lines_of(lab, "checks"), "the spare's check")
    lab.write("bad.a" if fault == "check" else "other", "")
    stage.order(7 if fault == "check" else "raise", rank=int(fault == "gpu of another"))
    sound = "a" if fault == "gpu of another" else "b"
    assert column(stage.await_workers(2), "NODE") == [sound, "spare"]
    report = stage.finish([nodes[sound], nodes["spare"]], attempt=1)
    assert left_out(report) == [
        (1, "its --node-check exited with 1" if fault == "check" else "its GPU failed")
    ]
    assert story(report) == [("crash", "restarted")]
