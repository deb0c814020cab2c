"""Records all that a worker can tell about how it was launched."""

import json
import os
import signal
import sys
import time
from pathlib import Path

rank, attempt = os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"]
record = {"arguments": sys.argv, "name": __name__, "python": sys.executable, "folder": os.getcwd()}
# With --run-path, torchrun's worker is a multiprocessing child, and the rest describes multiprocessing.
if "--from-run-path" not in sys.argv:
    record |= {
        "command": Path("/proc/self/cmdline").read_text().split("\0"),
        "search path": sys.path[0],
        "leads a session": os.getsid(0) == os.getpid(),
        "blocked signals": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        "SIGTERM": str(signal.getsignal(signal.SIGTERM)),
        "input": os.readlink("/proc/self/fd/0"),
        "cpus": sorted(os.sched_getaffinity(0)),
    }
record["environment"] = dict(os.environ)

for fruit in ("apple", "orange, peeled"):
    sys.stdout.write(f"said {rank} on stdout: {fruit}\n")
    sys.stderr.write(f"said {rank} on stderr: {fruit}\n")
sys.stdout.flush()
# Rank 0 may fail as soon as the file is there, and this rank is then ended.
draft = Path(f"draft-{rank}")
draft.write_text(json.dumps(record))
draft.rename(f"record-{attempt}-{rank}.json")

if attempt in os.environ.get("FAILING_ATTEMPTS", "").split():
    while len(list(Path().glob(f"record-{attempt}-*"))) < int(os.environ["WORLD_SIZE"]):
        time.sleep(0.01)
    if rank == "0":
        sys.exit(1)
    signal.pause()
