"""Measure heeler beside its peers. Keep the machine otherwise idle."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
from collections.abc import Callable

from bench import (
    chart,
    cluster,
    diagnosing,
    keeping,
    launching,
    overhead,
    profiling,
    restarting,
    swarm,
    table,
    testing,
    throughput,
)
from bench.jobs import ROOT
from bench.results import PeerFailed, Row

OUTPUT = ROOT / "build/bench"
GROUPS: dict[str, Callable[[], list[Row]]] = {
    "launch": launching.launch,
    "watch": launching.watch,
    "restart": restarting.restart,
    "goodput": restarting.goodput,
    "keep": keeping.keep,
    "keep-goodput": keeping.goodput,
    "crashloop": restarting.many_restarts,
    "teardown": launching.teardown,
    "stacks": diagnosing.stacks,
    "profile": profiling.profile,
    "steps": overhead.steps,
    "cpu": overhead.cpu,
    "beat": overhead.beat,
    "landmarks": overhead.landmarks,
    "logs": throughput.logs,
    "store": throughput.store,
    "verdict": diagnosing.verdict,
    "testing": testing.suite,
    "growth": launching.growth,
    "cluster": cluster.cluster,
    "swarm": swarm.swarm,
}


def saved_rows() -> list[Row]:
    """Each group's latest results."""
    files = [OUTPUT / f"{name}.json" for name in GROUPS]
    return [Row(**fields) for file in files if file.exists() for fields in json.loads(file.read_text())]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"all by default: {', '.join(GROUPS)}")
    names = parser.parse_args().groups or list(GROUPS)
    if unknown := [name for name in names if name not in GROUPS]:
        parser.error(f"there is no group '{unknown[0]}'; the groups are {', '.join(GROUPS)}")

    OUTPUT.mkdir(parents=True, exist_ok=True)
    print(table.HEADING)
    for name in names:
        try:
            rows = GROUPS[name]()
        except PeerFailed as failure:
            sys.exit(f"{name} could not be measured: {failure}")
        (OUTPUT / f"{name}.json").write_text(json.dumps([dataclasses.asdict(row) for row in rows]))
        print(*map(table.line, rows), *(note for row in rows for note in row.notes), sep="\n", flush=True)
    (OUTPUT / "results.md").write_text(table.table(saved_rows()))
    chart.draw(saved_rows(), OUTPUT / "benchmarks.svg")
    print(f"\nThe table and the chart are in {OUTPUT}")


if __name__ == "__main__":
    main()
