"""Consoles and disks that are slow, stuck, full or gone."""

import fcntl
import os
import pty
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import children_of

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


def test_a_console_that_nobody_reads_stalls_nothing_for_good(lab):
    job = lab.start("--log-dir=logs", "--tee=1", *shell(FLOOD), stdout=subprocess.PIPE).wait()
    assert job.code == 0, job
    assert "nobody is reading standard output" in job.stderr
    assert "dropped about" in job.stderr
    assert next(lab.folder.glob("logs/*/*/0/stdout.log")).read_bytes() == flood_bytes()


def test_a_hang_is_stopped_though_nobody_reads_either_stream(lab):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    job = lab.run("--startup-timeout=1", *shell("seq 100000; exec sleep 600"), **options)
    assert job.code == 124
    assert job.incidents[-1]["kind"] == "hang"


def test_a_reader_that_pauses_loses_nothing(lab):
    job = lab.start(*shell(f"touch ready; {FLOOD}"), stdout=subprocess.PIPE)
    job.wait_for((lab.folder / "ready").exists, "the worker")
    time.sleep(3)  # the pause
    assert job.process.stdout.read() == flood_bytes()
    assert (job.wait().code, job.stderr) == (0, "")


def test_a_reader_of_a_few_bytes_is_waited_for_at_exit(lab):
    job = lab.start(*shell("seq 30000"), stdout=subprocess.PIPE, bufsize=0)
    shown = b""
    for _ in range(14):  # longer than heeler waits for a dead one
        shown += job.process.stdout.read(10)
        time.sleep(0.5)
    assert shown + job.process.stdout.readall() == subprocess.check_output(["seq", "30000"])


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
    time.sleep(12)  # longer than the limit, and than heeler waits for a console
    assert log.read_bytes() == flood_bytes()
    assert job.wait().code == 0, job


def test_a_log_file_that_blocks_at_exit_is_waited_for(lab):
    job = lab.start("--redirects=1", *many_ranks("echo last"))
    log = replace_log(lab, job, os.mkfifo)
    job.wait_for_output("are blocked")
    assert log.read_text() == "last\n"
    assert job.wait().code == 0, job


def test_an_interrupt_ends_the_wait_for_a_blocked_log_file(lab):
    job = lab.start("--redirects=1", *many_ranks("echo last"))
    replace_log(lab, job, os.mkfifo)
    job.wait_for_output("are blocked")
    job.signal(signal.SIGINT)
    job.process.wait(60)
    assert "dropped about" in job.stderr


def test_a_full_disk_costs_one_warning(lab):
    job = lab.start("--tee=1", *many_ranks("seq 200000"))
    replace_log(lab, job, lambda log: log.symlink_to("/dev/full"))
    assert job.wait().code == 0, job
    assert job.stdout.endswith("[default0]:200000\n")
    assert job.stderr.count("\n") == 1
    assert "No space left on device" in job.stderr


def test_a_limit_on_file_size_costs_one_warning(lab):
    job = lab.start("--log-dir=logs", "--redirects=1", *after_go("seq 400000"))
    rank_folder(lab, job)
    resource.prlimit(children_of(job.pid)[0], resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    (lab.folder / "go").touch()
    assert job.wait().code == 0, job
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
