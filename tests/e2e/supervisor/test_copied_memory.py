"""Forked workers copy the pages that they write to, while every resident size stays level."""

import re
from pathlib import Path

import pytest
from operating.common import needs_unshare

MB = 1_000_000
RATE = 9 * MB
MEMINFO = "MemTotal: %d kB\nMemAvailable: %7d kB\n"

# Each rank has three workers. Those of the last copy their data at an even rate, by the clock, and the rank
# shows in the made-up host's figures how far they are.
JOB = f"""
    import mmap, os, sys, time, heeler
    room, size = int(sys.argv[1]), int(sys.argv[2])
    copies = int(os.environ["RANK"]) == int(os.environ["WORLD_SIZE"]) - 1
    data, done = mmap.mmap(-1, size, mmap.MAP_PRIVATE), memoryview(mmap.mmap(-1, 24)).cast("q")
    for at in range(0, size if copies else size // 10, 4096):
        data[at] = 1
    began = time.monotonic()

    def steps():
        while not os.path.exists("go"):
            yield min((time.monotonic() - began) * {RATE} / 3, size)
            time.sleep(0.1)

    for worker in range(3):
        if os.fork() == 0:
            for due in steps():
                batch = b"x" * 500_000
                while copies and done[worker] < due:
                    data[done[worker]] = 2
                    done[worker] += 4096
            os._exit(0)
    meminfo = os.open(sys.argv[3], os.O_WRONLY)
    for _ in steps():
        if copies:
            left = (room - sum(done)) // 1024
            os.pwrite(meminfo, {MEMINFO!r}.encode() % (8_000_000 - min(left, 0), max(left, 0)), 0)
            print("two thirds\\n" * (sum(done) > 2 * size), end="")
        heeler.beat()
"""


def start(lab, ranks, room, size):
    meminfo = lab.write(f"meminfo{room}", MEMINFO % (8_000_000, room // 1024))
    report = lab.folder / f"report{room}.json"
    command = 'mount --bind "$0" /proc/meminfo && exec heeler run --standalone "$@"'
    arguments = ["--report", report, "--nproc-per-node", ranks, lab.folder / "job.py", room, size, meminfo]
    return lab.spawn(*needs_unshare("--mount"), "sh", "-c", command, meminfo, *arguments, report_path=report)


def notices(job):
    return [incident for incident in job.incidents if incident["kind"] == "memory"]


def test_copies_are_noticed_only_if_they_can_fill_the_host(lab):
    if not re.search("^Pss_Anon", Path("/proc/self/smaps_rollup").read_text(), re.MULTILINE):
        pytest.skip("this needs Linux 5.3")
    lab.write("job.py", JOB)
    healthy = start(lab, ranks=1, room=420 * MB, size=120 * MB)
    doomed = start(lab, ranks=2, room=560 * MB, size=300 * MB)
    (incident,) = doomed.wait_for(lambda: notices(doomed), "the notice")
    healthy.wait_for_output("two thirds")
    lab.write("go", "")
    leak = incident["snapshot"]["symptoms"]["leak"]
    assert [culprit["rank"] for culprit in incident["culprits"]] == [1]
    assert leak["is_copied"] and "forked workers copy" in doomed.stderr
    assert leak["rate"] == pytest.approx(RATE, rel=0.3)
    assert (doomed.wait().code, healthy.wait().code, notices(healthy)) == (0, 0, [])
