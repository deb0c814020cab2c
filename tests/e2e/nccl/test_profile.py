"""`heeler profile` where collectives are asynchronous, and the host waits at other lines."""

import pytest
from nccl.builds import JOBS
from slowness.planned import Planned

pytestmark = pytest.mark.torch


def test_a_slow_host_and_a_slow_gpu(lab):
    job = Planned(lab, JOBS / "slow.py", 2).start("--warm")
    assert job.profile()["findings"] == []
    waiting, slow = (rank["shares"] for rank in job.assert_finds("host", "code", [1])["ranks"])
    assert waiting["waiting"] > slow["waiting"] + 0.15
    assert "GPU" in job.assert_finds("device", "code", [1], seconds=5)["findings"][0]["summary"]
    # The host's work costs nothing while its GPU is busy anyway.
    assert job.follow("hidden").profile(seconds=5)["findings"] == []


def test_a_straggler_and_a_slowdown_are_noticed_unasked(lab):
    job = Planned(lab, JOBS / "slow.py", 2)
    job.set_plan("host")
    job.commands = [command := lab.start("--standalone", "--nproc-per-node", 2, job.script)]

    def places_of(kind):
        (incident,) = command.wait_for(lambda: [i for i in command.incidents if i["kind"] == kind], kind)
        return [(culprit["rank"], culprit["file"], culprit["line"]) for culprit in incident["culprits"]]

    assert places_of("straggler") == [(1, str(job.script), job.line_of("host"))]
    job.follow("device")
    assert places_of("slowdown") == [(1, str(job.script), job.line_of("device"))]
