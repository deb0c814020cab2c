"""The launcher's own TORCHELASTIC_ERROR_FILE."""

import json

from reliability.common import shell

ENV = {"TORCHELASTIC_ERROR_FILE": "cause.json"}


def cause(lab):
    return json.loads((lab.folder / "cause.json").read_text())["message"]


def test_it_gets_what_the_culprit_recorded(lab):
    recorded = {"message": "ValueError: bad", "extraInfo": {"py_callstack": "Traceback", "timestamp": "1"}}
    lab.write("recorded", json.dumps({"message": recorded}))
    script = "[ $RANK = 1 ] || exec sleep 1000; cp recorded $TORCHELASTIC_ERROR_FILE; exit 3"
    assert lab.run("--nproc-per-node=2", *shell(script), env=ENV).code == 3
    assert cause(lab) == {**recorded, "errorCode": 3}


def test_it_gets_the_verdict_where_nothing_was_recorded(lab):
    job = lab.run("--startup-timeout=1", *shell("exec sleep 1000"), env=ENV)
    incident = job.incidents[-1]
    assert (cause(lab)["message"], cause(lab)["errorCode"]) == (incident["summary"], 124)
    assert abs(int(cause(lab)["extraInfo"]["timestamp"]) - incident["time"]) <= 1
    assert "rank 0" in cause(lab)["extraInfo"]["py_callstack"]


def test_a_job_that_succeeds_in_the_end_leaves_none(lab):
    job = lab.run("--max-restarts=1", *shell("[ $TORCHELASTIC_RESTART_COUNT = 1 ]"), env=ENV)
    assert (job.code, (lab.folder / "cause.json").exists()) == (0, False)
