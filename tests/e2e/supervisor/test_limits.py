"""Stalls, hangs, deadlines and stragglers, as the limits define them."""

import json
import os
import signal

import pytest
from harness import children_of, process_state, wait_until

PRELUDE = """
    import os, time, heeler

    def until(name):
        while not os.access(name, os.F_OK):  # Unlike os.path.exists, it has no frame for a look to find.
            time.sleep(0.02)

    def train():
        for _ in range(10):
            heeler.beat()
            time.sleep(0.01)
"""


def script(lab, body):
    return lab.write("job.py", PRELUDE + "\n    " + body)


def kinds(job):
    return [(incident["kind"], incident["action"]) for incident in job.incidents]


def test_a_stall_is_reported_again_and_again_and_stops_nothing(lab):
    job = lab.start(
        "--stall-after", 1, script(lab, "until('start'); train(); until('go'); train(); until('end')")
    )
    lab.write("start", "")
    job.wait_for(lambda: len([i for i in job.incidents if i["snapshot"]["stepped"]]) >= 2, "two notices")
    lab.write("go", "")
    job.wait_for_output("has resumed after")
    lab.write("end", "")
    assert job.wait().code == 0
    assert set(kinds(job)) == {("stall", "reported")}


def test_a_quick_job_gets_a_notice_with_no_flags(lab):
    job = lab.start(script(lab, "train(); time.sleep(1000)"))
    (incident,) = job.wait_for(lambda: job.incidents, "a notice")
    assert (incident["kind"], job.code, job.report["outcome"]) == ("stall", None, "running")
    assert incident["culprits"][0]["line"] == 12


def test_the_hang_timeout_counts_from_the_first_step(lab):
    job = lab.start(
        "--hang-timeout",
        "500ms",
        "--stall-after",
        2,
        script(lab, "until('go'); heeler.beat(); time.sleep(1000)"),
    )
    job.wait_for(lambda: job.incidents, "a notice")
    lab.write("go", "")
    assert job.wait().code == 124
    assert (kinds(job)[0], kinds(job)[-1]) == (("stall", "reported"), ("hang", "stopped"))


def test_output_and_cpu_time_are_not_progress(lab):
    job = lab.run(
        "--startup-timeout",
        2,
        script(lab, "while True: print('retrying', sum(range(10**5))); time.sleep(0.01)"),
    )
    assert (job.code, kinds(job)) == (124, [("hang", "stopped")])


def test_a_finished_rank_may_take_its_time_to_exit_but_may_not_block(lab):
    body = """class Heavy:
        def __del__(self, exists=os.path.exists, sleep=time.sleep):
            while not exists("freed"): pass
            sleep(1000)
    heavy = Heavy()
    train()"""
    job = lab.start("--hang-timeout", 2, "--stall-after", 3, script(lab, body))
    job.wait_for(lambda: any(i["snapshot"]["stepped"] for i in job.incidents), "a notice")
    assert set(kinds(job)) == {("stall", "reported")}
    lab.write("freed", "")
    assert (job.wait().code, kinds(job)[-1]) == (124, ("hang", "stopped"))


def test_a_limited_section_replaces_the_hang_timeout_for_all_ranks(lab):
    body = """if os.environ["RANK"] == "0":
        with heeler.section("save", timeout=600):
            train()
            until("go")
    time.sleep(1000)"""
    job = lab.start("--nproc-per-node", 2, "--hang-timeout", 1, "--stall-after", 3, script(lab, body))
    job.wait_for(lambda: any(i["snapshot"]["stepped"] for i in job.incidents), "a notice")
    assert job.code is None
    lab.write("go", "")
    assert (job.wait().code, kinds(job)[-1]) == (124, ("hang", "stopped"))


@pytest.mark.parametrize("how", ["ctrl-z", "freeze"])
def test_a_suspended_job_has_not_hung(lab, how):
    body = "train(); print('ready')\n    while not os.path.exists('go'): train()"
    job = lab.start("--hang-timeout", 3, script(lab, body), preexec_fn=os.setpgrp)
    job.wait_for_output("ready")
    (agent,) = children_of(job.pid)
    (rank,) = children_of(agent)
    frozen = [job.pid] if how == "ctrl-z" else [job.pid, agent, rank]
    for pid in frozen:
        lab.signal(pid, signal.SIGTSTP if how == "ctrl-z" else signal.SIGSTOP)
    wait_until(lambda: process_state(rank) == process_state(job.pid) == "T", "the job to stop")
    assert lab.run("--startup-timeout", 4, "--no-python", "sleep", 1000).code == 124  # Longer than the limit.
    lab.write("go", "")
    for pid in frozen:
        lab.signal(pid, signal.SIGCONT)
    assert (job.wait().code, job.incidents) == (0, [])


def test_sd_notify_counts_as_progress(lab):
    source = """
        import os, socket, time
        assert int(os.environ["WATCHDOG_USEC"]) > 0
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            for message in (b"READY=1", b"STATUS=x\\nWATCHDOG=1\\n", b"WATCHDOG=1", b"WATCHDOG=10"):
                out.sendto(message, "\\0" + os.environ["NOTIFY_SOCKET"][1:])
        time.sleep(1000)
    """
    job = lab.run("--hang-timeout", 2, lab.write("job.py", source))
    assert job.code == 124
    assert job.incidents[-1]["snapshot"]["ranks"][0]["beats"] == 2


def test_why_diagnoses_a_job_and_leaves_it_running(lab):
    path = script(lab, "train(); print('ready'); until('go')")
    job = lab.start("--stall-after", 2, "--rdzv-id", lab.tag, path)
    job.wait_for_output("ready")
    job.wait_for(lambda: any(i["snapshot"]["stepped"] for i in job.incidents), "a notice")
    answer = lab.heeler("why", job.pid, "--json")
    assert answer.code == 0
    frames = json.loads(answer.stdout)["groups"][0]["frames"]
    assert [frame["function"] for frame in frames if not frame.get("native")] == ["<module>", "until"]
    assert "job.py" in lab.heeler("why", lab.tag).stdout
    lab.write("go", "")
    assert job.wait().code == 0
    gone = lab.heeler("why", job.pid)
    assert gone.code == 1
    assert "no job" in gone.stderr


@pytest.mark.torch
def test_a_steadily_slow_rank_is_reported_and_not_stopped(lab):
    source = """
        import os, time, torch, torch.distributed as dist, heeler
        dist.init_process_group("gloo")
        done = torch.zeros(1)
        while not done:
            time.sleep(0.2 if dist.get_rank() == 1 else 0.005)
            done += os.path.exists("go")
            dist.all_reduce(done)
            heeler.beat()
        dist.destroy_process_group()
    """
    job = lab.start("--nproc-per-node", 3, lab.write("job.py", source))
    (incident,) = job.wait_for(lambda: [i for i in job.incidents if i["kind"] == "straggler"], "a straggler")
    lab.write("go", "")
    assert ([culprit["rank"] for culprit in incident["culprits"]], incident["action"]) == ([1], "reported")
    assert job.wait().code == 0
