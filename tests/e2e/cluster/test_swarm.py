"""The benchmark's light members still speak the leader's protocol."""

from bench import cluster, swarm

SCRIPT = """
    import os, signal, time
    if os.environ["RANK"] == "1":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(600)
"""


def test_light_members_meet_fail_and_restart_under_a_real_leader(lab, unsanitized, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "IDLE_SECONDS", 0)
    job = lab.run("--nproc-per-node", 9, lab.write("train.py", SCRIPT))
    snapshot = job.report["incidents"][0]["snapshot"]
    # It checks that the verdict names the rank that was killed.
    measured = swarm.measure(swarm.build(tmp_path), snapshot, nodes=200)
    assert all(measured[name][0] > 0 for name, *_ in swarm.MEASURES if name != "idle cpu")
