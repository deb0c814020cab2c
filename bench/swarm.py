"""Drive one real leader with thousands of light members on loopback, fail one rank, and measure it.

The members are `workers/swarm.c`. They share one thread, so the times include their work too.
"""

from __future__ import annotations

import json
import re
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from bench import cluster
from bench.diagnosing import RANKS_IN_NODE, REAL_JOB
from bench.jobs import BIN, ROOT, WORKERS, compile_worker, start
from bench.results import HEELER, PeerFailed, Row, Samples, Trials

SIZES = [1024, 16_384]
HANG_AT = 10
KILLED = 1
Snapshot = dict[str, Any]


def build(folder: Path) -> Path:
    """Against the libraries that the installed heeler was linked from."""
    size = (BIN / "heeler").stat().st_size
    built = [path for path in ROOT.glob("build/*/src/cli/heeler") if path.stat().st_size == size]
    if not built:
        raise PeerFailed("the installed heeler was not built in this folder: run `make install`")
    libraries = [str(path) for path in built[0].parents[1].rglob("lib*.a")]
    own = ["-Wl,--gc-sections,--start-group", *libraries, "-Wl,--end-group"]
    return compile_worker("swarm", folder, "-D_GNU_SOURCE", f"-I{ROOT}/src", *own, "-ljansson", "-lsodium")


def real_crash() -> Snapshot:
    """Of a DDP job in which one rank is killed while the others wait for it."""
    with start(
        "heeler --warm", REAL_JOB, "--report", "report", WORKERS / "ddp.py", "--hang-at", HANG_AT
    ) as job:
        job.await_event(lambda event: event.kind == "step" and event.value == HANG_AT)
        time.sleep(2)
        job.kill_rank(KILLED)
        job.await_exit(succeeds=False)
        snapshot: Snapshot = json.loads((job.folder / "report").read_text())["incidents"][-1]["snapshot"]
    return snapshot


def part_of(snapshot: Snapshot, ranks: list[Any], world_size: int) -> Snapshot:
    """What a node with these ranks would send: only the stacks and routes that they use."""
    used: dict[str, dict[int, int]] = {"stack": {}, "route": {}}

    def adapt(record: dict[str, Any]) -> dict[str, Any]:
        for key in used.keys() & record.keys():
            record[key] = used[key].setdefault(record[key], len(used[key]))
        if "members" in record:
            record["members"] = f"0-{world_size - 1}"
        return record

    part = {
        "ranks": json.loads(json.dumps(ranks), object_hook=adapt),
        "listings": snapshot.get("listings", []),
    }
    return {**part, **{f"{key}s": [snapshot[f"{key}s"][index] for index in used[key]] for key in used}}


def write_parts(snapshot: Snapshot, nodes: int, folder: Path) -> list[Path]:
    """One for the nodes whose ranks all wait, and one for the node of the rank that was killed."""
    waiting = [rank for rank in snapshot["ranks"] if "exit" not in rank and not rank["failures"]]
    if len(waiting) < RANKS_IN_NODE:
        raise PeerFailed(f"only {len(waiting)} ranks of the real job were still waiting")
    usual = waiting[-RANKS_IN_NODE:]
    parts = {folder / "usual.json": usual, folder / "failed.json": [snapshot["ranks"][KILLED], *usual[1:]]}
    for path, ranks in parts.items():
        path.write_text(json.dumps(part_of(snapshot, ranks, nodes * RANKS_IN_NODE)))
    return list(parts)


def restart(job: cluster.Job) -> Samples:
    job.await_text(b"started\n", RANKS_IN_NODE + 1)  # or the leader's ranks may be stopped before they say it
    cpu_before = job.leader_whole_cpu_seconds()
    failed = job.fail_rank()
    return {
        "judged": [job.await_text(b"swarm: judged\n", 1) - failed],
        "judging cpu": [job.leader_whole_cpu_seconds() - cpu_before],
        "restarted": [job.await_text(b"swarm: started\n", 2) - failed],
    }


def measure(program: Path, snapshot: Snapshot, nodes: int) -> Samples:
    with cluster.new_job(nodes) as job:
        parts = write_parts(snapshot, nodes, job.folder)
        job.launch(0, RANKS_IN_NODE)
        job.await_text(b"waiting for", 1)
        job.spawn([program, job.port, nodes, *parts], job.victim_input)
        launched = job.await_text(b"swarm: calling\n", 1)
        met = job.await_text(b"swarm: started\n", 1)
        samples = job.measure_phases(partial(restart, job))
        job.await_text(b"started\n", 2 * RANKS_IN_NODE + 2)  # the leader shows the verdict before that
        if not re.search(rf"rank {nodes // 2 * RANKS_IN_NODE} .*SIGKILL".encode(), job.output):
            raise PeerFailed(f"the verdict is wrong: {job.output[-2000:]!r}")
        return {"rendezvous": [met - launched], **samples}


MEASURES = [
    ("meeting cpu", "The leader's CPU for the rendezvous of {nodes:,} light members", "s", 1),
    ("rendezvous", "That rendezvous, until every member is told to start", "s", None),
    ("idle cpu", "The leader's CPU while they make steps, of one core", "%", None),
    ("judged", "From a failure to the verdict on their {ranks:,} ranks", "s", 2),
    ("judging cpu", "The leader's CPU in that time, on all threads", "s", None),
    ("restarted", "From that failure until every member is told to start again", "s", None),
    ("restart cpu", "The leader's CPU for that restart, on its loop", "s", None),
    ("whole restart cpu", "The same on all threads", "s", None),
    ("restart traffic", "The leader's traffic for that restart", "kB", None),
    ("memory", "The leader's peak memory with them", "kB", None),
]


def swarm() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        trial = partial(measure, build(Path(folder)), real_crash())
        trials = Trials().run(3, {f"{HEELER} {nodes}": partial(trial, nodes) for nodes in SIZES})
    *smaller, largest = SIZES
    return [
        Row(
            title.format(nodes=largest, ranks=largest * RANKS_IN_NODE),
            unit,
            trials.samples(name, f"{HEELER} {largest}"),
            bound=bound,
            beside={
                f"with {n:,}": statistics.median(trials.samples(name, f"{HEELER} {n}")[HEELER])
                for n in smaller
            },
        )
        for name, title, unit, bound in MEASURES
    ]
