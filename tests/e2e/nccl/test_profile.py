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
