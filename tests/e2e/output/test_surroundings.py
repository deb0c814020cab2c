"""Consoles and disks that are slow, stuck, full or gone."""

import fcntl
import os
import pty
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import children_of, process_state, wait_until

FLOOD_LINES = 4_000_000  # more than heeler will queue
FLOOD = f"seq {FLOOD_LINES}"


def flood_bytes():
    return subprocess.check_output(FLOOD.split())


def shell(script):
    return "--no-python", "sh", "-c", script


def after_go(script):
    return shell(f"touch ready; until [ -e go ]; do sleep 0.02; done; {script}")


def rank_folder(lab, job):
    job.wait_for((lab.folder / "ready").exists, "the worker")
    (folder,) = lab.folder.glob("logs/*/attempt_0/0")
    return folder


def replace_log(lab, job, make):
    """Put something else in the place of rank 0's log. With 40 ranks, heeler does not keep it open."""
    log = rank_folder(lab, job) / "stdout.log"
    job.wait_for((log.parents[1] / "39/stdout.log").exists, "the log files")
    log.unlink()
    make(log)
    (lab.folder / "go").touch()
    return log


def many_ranks(script):
    return "--nproc-per-node=40", "--log-dir=logs", *shell(f"[ $RANK != 0 ] || {{ {after_go(script)[-1]}; }}")


def peak_kib(job):
    (agent,) = children_of(job.pid)
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{agent}/status").read_text())[1])


def has_ended(job):
    return job.report.get("exit_code") is not None


def test_workers_wait_for_a_late_reader_in_bounded_memory_and_that_is_no_hang(lab, unsanitized):
    # Once the reader has come, the flood is no progress, and all of it may take longer than the limit.
    script = "for m in $(seq 15); do heeler beat; seq $((m * 1000000 - 999999)) $((m * 1000000)); done"
    job = lab.start("--hang-timeout=5", "--stall-after=5", *shell(script), stdout=subprocess.PIPE)
    job.wait_for_output("the workers wait")
    assert "1 rank on 1 node" in lab.heeler("status", job.pid).stdout
    assert peak_kib(job) < 40_000
    assert job.process.stdout.read() == subprocess.check_output(["seq", "15000000"])
    assert (job.wait().code, job.incidents) == (0, [])
    assert job.stderr == "heeler: standard output is taking no output: the workers wait until it does\n"


def test_a_steady_slow_reader_is_no_hang(lab):
    job = lab.start("--hang-timeout=3", *shell("heeler beat; head -c 12M /dev/zero"), stdout=subprocess.PIPE)
    total = 0
    while piece := job.process.stdout.read(1 << 16):
        total += len(piece)
        time.sleep(0.03)
    assert (job.wait().code, total) == (0, 12 << 20), job


def test_a_flood_into_a_quick_reader_is_no_progress(lab):
    assert lab.run("--startup-timeout=2", "--no-python", "yes", stdout=subprocess.DEVNULL).code == 124


def test_a_hang_is_stopped_though_nobody_reads_and_a_late_reader_gets_the_verdict(lab):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    job = lab.start("--startup-timeout=2", *shell("seq 100000; exec sleep 600"), **options)
    job.wait_for(lambda: has_ended(job), "the end of the job")
    time.sleep(6)  # the reader's pause
    assert job.process.stdout.read().startswith(subprocess.check_output(["seq", "100000"]) + b"heeler: hang")
    assert job.wait().code == 124


def test_restarts_wait_for_the_reader_too_and_a_hang_behind_a_full_console_is_stopped(lab, unsanitized):
    script = """
        import fcntl, os, sys, time
        attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
        open("attempts", "a").write(".")
        if attempt == "20":
            print("stuck")
            time.sleep(600)
        if attempt == "99":
            sys.exit(0)
        fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20)
        os.write(1, bytes(1 << 20))
        sys.exit(1)
    """
    options = "--max-restarts=99", "--startup-timeout=5", "--no-hooks"
    job = lab.start(*options, lab.write("job.py", script), stdout=subprocess.PIPE)
    job.wait_for_output("heeler: crash", 32)
    time.sleep(6)  # longer than the limit
    assert job.stderr.count("heeler: hang") == 1
    assert len((lab.folder / "attempts").read_text()) < 40
    assert peak_kib(job) < 60_000
    assert len(job.process.stdout.read()) == (98 << 20) + len("stuck\n")
    assert job.wait().code == 0, job


@pytest.mark.parametrize("job_has_ended", [False, True])
def test_a_request_to_stop_ends_the_wait_for_a_reader_and_is_no_success(lab, job_has_ended):
    script = "seq 100000; touch written" + ("" if job_has_ended else "; exec sleep 600")
    job = lab.start(*shell(script), stdout=subprocess.PIPE)
    job.wait_for(lambda: has_ended(job) if job_has_ended else (lab.folder / "written").exists(), "the output")
    job.signal(signal.SIGTERM)
    assert job.wait().code != 0
    assert "that standard output had not taken" in job.stderr


def test_no_agent_waits_for_a_reader_once_heeler_has_been_killed(lab):
    job = lab.start(*shell("seq 100000"), stdout=subprocess.PIPE)
    job.wait_for(lambda: has_ended(job), "the end of the job")
    (agent,) = children_of(job.pid)
    job.signal(signal.SIGKILL)
    wait_until(lambda: process_state(agent) in (None, "Z"), "the agent's end")


def test_output_that_reached_no_destination_is_no_success(lab):
    with open("/dev/full", "wb") as full:
        job = lab.run(*shell("echo result; touch finished"), stdout=full)
        assert (job.code, (lab.folder / "finished").exists()) == (125, True)
        assert "No space left on device" in job.stderr
        assert lab.run(*shell("echo result; exit 3"), stdout=full).code == 3
        assert lab.run(*shell("echo result"), stderr=full).code == 0


def test_a_reader_that_leaves_fails_nothing(lab):
    far, near = os.pipe()
    job = lab.start(*shell("seq 200000"), stdout=near)
    os.close(near)
    assert os.read(far, 2) == b"1\n"
    os.close(far)
    assert job.wait().code == 0, job


def test_the_consoles_flags_stay_as_they_were_and_a_nonblocking_one_loses_nothing(lab):
    for blocking in (True, False):
        read_end, write_end = os.pipe()
        os.set_blocking(write_end, blocking)
        flags = fcntl.fcntl(write_end, fcntl.F_GETFL)
        expected = subprocess.check_output(["seq", "200000"])
        job = lab.start(*shell("seq 200000; exec sleep 600"), stdout=write_end)
        with open(read_end, "rb") as reader:
            assert reader.read(len(expected)) == expected, job
        assert fcntl.fcntl(write_end, fcntl.F_GETFL) == flags
        os.close(write_end)


@pytest.mark.parametrize("kind", ["closed pipe", "vanished terminal", "full disk"])
def test_a_console_that_fails_costs_one_warning(lab, kind):
    ends = {"closed pipe": os.pipe, "vanished terminal": pty.openpty}.get(kind)
    far, near = ends() if ends else (os.open(os.devnull, os.O_RDONLY), os.open("/dev/full", os.O_WRONLY))
    job = lab.start("--log-dir=logs", "--tee=1", *after_go("seq 200000"), stdout=near)
    os.close(near)
    folder = rank_folder(lab, job)
    os.close(far)
    (lab.folder / "go").touch()
    assert job.wait().code == 0, job
    assert job.stderr.startswith("heeler: cannot write to standard output (")
    assert job.stderr.count("\n") == 1
    assert (folder / "stdout.log").read_bytes() == subprocess.check_output(["seq", "200000"])


def test_a_log_file_that_blocks_is_no_hang_and_ends_up_whole(lab):
    script = f"heeler beat; {FLOOD}"
    job = lab.start("--redirects=1", "--hang-timeout=4", *many_ranks(script))
    log = replace_log(lab, job, os.mkfifo)
    time.sleep(12)  # longer than the limit
    assert log.read_bytes() == flood_bytes()
    assert job.wait().code == 0, job


def test_a_log_file_that_blocks_at_exit_is_waited_for(lab):
    job = lab.start("--redirects=1", *many_ranks("echo last"))
    log = replace_log(lab, job, os.mkfifo)
    job.wait_for_output("are blocked")
    job.signal(signal.SIGWINCH)
    with pytest.raises(subprocess.TimeoutExpired):
        job.process.wait(2)  # Twice the time that a stop would leave it.
    assert log.read_text() == "last\n"
    assert job.wait().code == 0, job


def test_an_interrupt_ends_the_wait_for_a_blocked_log_file(lab):
    job = lab.start("--redirects=1", *many_ranks("echo last"))
    replace_log(lab, job, os.mkfifo)
    job.wait_for_output("are blocked")
    job.signal(signal.SIGINT)
    assert job.wait().code == 130
    assert "dropped about" in job.stderr


def test_a_full_disk_costs_one_warning(lab):
    job = lab.start("--tee=1", *many_ranks("seq 200000"))
    replace_log(lab, job, lambda log: log.symlink_to("/dev/full"))
    assert job.wait().code == 0, job
    assert job.stdout.endswith("[default0]:200000\n")
    assert job.stderr.count("\n") == 1
    assert "No space left on device" in job.stderr


def test_a_limit_on_file_size_costs_one_warning_and_the_success(lab):
    job = lab.start("--log-dir=logs", "--redirects=1", *after_go("seq 400000"))
    rank_folder(lab, job)
    resource.prlimit(children_of(job.pid)[0], resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    (lab.folder / "go").touch()
    assert job.wait().code == 125, job
    assert job.stderr.count("File too large") == 1


def test_a_folder_that_cannot_be_written_leaves_the_output_on_the_console(lab):
    if os.geteuid() != 0 or not Path("/sys/kernel").is_dir():
        pytest.skip("needs a folder that refuses writes for another reason than permission")
    job = lab.run("--log-dir=/sys/kernel", "--redirects=1", *shell("echo kept"))
    assert (job.code, job.stdout) == (0, "[default0]:kept\n"), job
    assert job.stderr.count("cannot write the logs") == 1


def test_many_log_files_need_few_descriptors(lab):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (110, 110))

    script = "echo out; echo err >&2; sleep 1; echo out; echo err >&2"
    job = lab.run("--nproc-per-node=20", "--log-dir=logs", "--redirects=3", *shell(script), preexec_fn=limit)
    assert (job.code, job.stderr) == (0, ""), job
    assert [log.read_text() for log in lab.folder.glob("logs/*/*/*/stderr.log")] == ["err\nerr\n"] * 20
