"""Jobs of puppet workers, and what must hold for every job that has many nodes."""

import json
import shutil
from pathlib import Path

from harness import free_port, wait_until

PUPPET = Path(__file__).with_name("puppet.py")


class Stage:
    def __init__(self, lab):
        self.lab = lab
        self.port = free_port()
        self.folder = lab.folder / "puppets"
        self.folder.mkdir()
        self.script = shutil.copy(PUPPET, lab.folder / "train.py")
        self.seen = 0

    def static(self, rank, nodes, *options, on=None, leader="127.0.0.1", arguments=(), **keywords):
        place = ["--nnodes", nodes, "--node-rank", rank, "--master-addr", leader, "--master-port", self.port]
        return (on or self.lab).start(*place, *options, self.script, *arguments, **keywords)

    def dynamic(self, nodes, *options, on=None, leader="127.0.0.1", arguments=(), **keywords):
        place = ["--nnodes", nodes, "--rdzv-backend", "c10d", "--rdzv-endpoint", f"{leader}:{self.port}"]
        return (on or self.lab).start(*place, *options, self.script, *arguments, **keywords)

    def await_workers(self, count):
        """The environments of the next workers to start, in the order of their ranks."""

        def fresh():
            files = sorted(self.folder.glob("*.json"))[self.seen :]
            return files[:count] if len(files) >= count else None

        files = wait_until(fresh, lambda: f"{count} workers from {self.lab.commands}")
        self.seen += count
        return sorted(
            (json.loads(file.read_text()) for file in files), key=lambda worker: int(worker["RANK"])
        )

    def order(self, what, rank="all", attempt=0):
        """Tell workers to "raise", to make one "step", or to exit with a code."""
        (self.folder / f"order.{attempt}.{rank}").symlink_to(str(what))

    def noted(self, name):
        path = self.folder / name
        return sorted(map(int, path.read_text().split())) if path.exists() else []

    def finish(self, nodes, code=0, attempt=0):
        """Let the workers succeed, and return the job's report."""
        self.order(0, attempt=attempt)
        return self.agreed(nodes, code)

    def agreed(self, nodes, code):
        """Wait for the nodes, check that they ended alike, and return their report."""
        assert [node.wait().code for node in nodes] == [code] * len(nodes), nodes
        assert all(node.report == nodes[0].report for node in nodes), nodes
        assert not self.noted("overlap")
        return nodes[0].report


def column(workers, name):
    return [worker[name] for worker in workers]


def story(report):
    return [(incident["kind"], incident["action"]) for incident in report["incidents"]]


def culprit_ranks(incident):
    return [culprit["rank"] for culprit in incident["culprits"]]
