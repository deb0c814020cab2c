"""Probes that fail, and workers that scribble, multiply or will not die."""

import errno

import pytest
from harness import wait_until
from reliability.common import shell, start_under

PROBE = """
    #include <errno.h>
    #include <signal.h>
    #include <string.h>
    #include <unistd.h>

    __attribute__((constructor)) static void misbehave(int argc, char **argv) {
        if (argc > 1 && strcmp(argv[1], "_capture") == 0)
            %s;
    }
"""


def break_probe(lab, mishap):
    """The environment in which every probe starts by running the C statement `mishap`."""
    source = lab.write("mishap.c", PROBE % mishap)
    assert lab.spawn("cc", "-shared", "-fPIC", "-o", "mishap.so", source).wait().code == 0
    return {"LD_PRELOAD": lab.folder / "mishap.so"}


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        ("raise(SIGSEGV)", "died of SIGSEGV"),
        ("pause()", "did not answer"),
        ('_exit(write(1, "[{", 2) < 0)', "failed"),
    ],
    ids=["crashes", "blocks", "breaks off"],
)
def test_a_probe_that_fails_costs_one_warning_and_the_stacks(lab, unsanitized, mishap, words):
    script = shell("[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exit; [ $RANK = 1 ] && exit 3; exec sleep 1000")
    job = lab.run("--nproc-per-node=2", "--max-restarts=1", *script, env=break_probe(lab, mishap))
    assert (job.code, job.stderr.count(f"the probe {words}"), lab.processes()) == (0, 1, []), job
    assert [
        (culprit["rank"], job.incidents[-1]["exit_code"]) for culprit in job.incidents[-1]["culprits"]
    ] == [(1, 3)]


def test_without_a_probe_a_lost_connection_is_not_blamed_with_confidence(lab, unsanitized):
    script = lab.write(
        "job.py",
        """
        import atexit, os, time
        if os.environ["RANK"] == "0":
            atexit.register(lambda: (open("closed", "w"), time.sleep(1000)))
            raise KeyError("the cause")
        while not os.path.exists("closed"):
            time.sleep(0.01)
        raise ConnectionResetError("Connection reset by peer")
        """,
    )
    job = lab.run("--nproc-per-node=2", script, env=break_probe(lab, "raise(SIGKILL)"))
    assert (job.code, job.incidents[-1]["confidence"]) == (1, "unsure"), job


@pytest.mark.parametrize("ink", ["random", "ones", "markers"])
def test_a_worker_that_scribbles_on_its_page_harms_nothing(lab, ink):
    script = lab.write(
        "job.py",
        """
        import contextlib, mmap, os, random, struct, sys, time
        if os.environ["RANK"] == "1":
            while not os.path.exists("fail"):
                time.sleep(0.02)
            sys.exit(3)
        fd = os.open(os.environ["HEELER_PAGE"], os.O_RDWR)
        with contextlib.suppress(PermissionError):
            os.ftruncate(fd, 0)
        page = mmap.mmap(fd, 0)
        random.seed(1)
        markers = [struct.pack("I", word) for word in (0, 1, 300, 0x53454354, 2**31 - 1, 2**31, 2**32 - 1)]
        block = {
            "random": random.randbytes(65536),
            "ones": b"\\xff" * 65536,
            "markers": b"".join(random.choices(markers, k=16381)),
        }[sys.argv[1]]
        page[:] = (block * (len(page) // len(block) + 1))[: len(page)]
        print("ready")
        time.sleep(1000)
    """,
    )
    job = lab.start("--nproc-per-node=2", "--no-hooks", script, ink)
    job.wait_for_output("ready")
    assert [lab.heeler(question, job.pid).code for question in ("status", "why")] == [0, 0]
    lab.write("fail", "")
    assert (job.wait().code, lab.processes()) == (3, []), job
    assert [culprit["rank"] for culprit in job.incidents[-1]["culprits"]] == [1]
    assert "warning" not in job.stderr


def test_a_swarm_that_refills_every_gap_is_ended(lab, build):
    job = lab.run("--grace=50ms", "--no-python", build("forker"))
    assert (job.code, job.report["survivors"], lab.processes()) == (3, [], []), job


def test_a_process_that_will_not_die_is_reported_and_not_restarted_over(lab, build):
    wrapper = build("refuse"), errno.EPERM, "kill,pidfd_send_signal"
    job = start_under(
        lab, wrapper, "--max-restarts=3", "--grace=0", *shell("sleep 1000 & echo $!; exit 3")
    ).wait()
    survivor = int(job.stdout)
    assert (job.code, job.report["outcome"], job.report["restarts"]) == (3, "failed", 0), job
    assert [(one["pid"], one["name"], one["state"]) for one in job.report["survivors"]] == [
        (survivor, "sleep", "S")
    ]
    assert f"SIGKILL could not end sleep (pid {survivor})" in job.stderr
    assert "not starting again" in job.stderr
    # The filter does not stop the signal that the kernel itself sends as heeler exits.
    wait_until(lambda: not lab.processes(), "the survivor to go")
